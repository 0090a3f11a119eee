package webhooks

import (
	"time"

	"countersign/store"
)

// receiptAge is how long a retry is known by its id. Senders give up after a few days.
const receiptAge = 30 * 24 * time.Hour

// An event is a row of webhook_events, which describes its fields.
type event struct {
	ID                      int64
	Key                     string
	Parts                   []string
	Task                    string
	Gathered                bool
	Updates                 int
	FirstAt, LastAt, ToldAt time.Time
}

const selectEvents = `SELECT id, key, parts, coalesce(task, ''), gathered, updates, first_at, last_at, told_at FROM webhook_events `

// selectOpenTasks finds the tasks that are still at work on an open event.
const selectOpenTasks = `SELECT DISTINCT task FROM webhook_events WHERE NOT closed AND (SELECT finished_at FROM tasks WHERE tasks.id = task) = 0 `

func (e *event) fields() []any {
	return []any{&e.ID, &e.Key, store.JSON(&e.Parts), &e.Task, &e.Gathered, &e.Updates, &e.FirstAt, &e.LastAt, &e.ToldAt}
}

func getEvent(q store.Querier, id int64) (event, error) {
	return store.One(q, (*event).fields, selectEvents+`WHERE id = ?`, id)
}

// openEvents returns the newest events of a key that have not been closed. A key has several if news
// came when its task could take none.
func openEvents(q store.Querier, webhook, key string, limit int) ([]event, error) {
	return store.All(q, (*event).fields, selectEvents+`WHERE webhook = ? AND key = ? AND NOT closed ORDER BY id DESC LIMIT ?`, webhook, key, limit)
}

func addEvent(tx *store.Tx, webhook, key string, parts []string) (int64, error) {
	return store.Value[int64](tx, `INSERT INTO webhook_events (webhook, key, parts, first_at, last_at) VALUES (?, ?, ?, ?4, ?4) RETURNING id`,
		webhook, key, store.JSON(parts), tx.Now)
}

// isRetry records a delivery's id, and reports whether it was known. Each call forgets a few that are old, which keeps the table bounded.
func isRetry(tx *store.Tx, webhook, id string) (bool, error) {
	if id == "" {
		return false, nil
	}
	err := tx.Exec(`DELETE FROM webhook_receipts WHERE (webhook, id) IN (SELECT webhook, id FROM webhook_receipts WHERE at < ? LIMIT 10)`, tx.Now.Add(-receiptAge))
	if err != nil {
		return false, err
	}
	added, err := tx.Changed(`INSERT OR IGNORE INTO webhook_receipts VALUES (?, ?, ?)`, webhook, id, tx.Now)
	return !added, err
}

// countDelivery returns how many deliveries wait in the webhook's queue.
func countDelivery(tx *store.Tx, webhook string) (queued int, err error) {
	return store.Value[int](tx, `INSERT INTO webhook_totals (webhook, deliveries, last_at) VALUES (?, 1, ?)
		ON CONFLICT DO UPDATE SET deliveries = deliveries + 1, last_at = excluded.last_at RETURNING queued`, webhook, tx.Now)
}

func enqueue(tx *store.Tx, webhook string, event int64, news bool, due time.Time, d delivery) error {
	tx.Wake(queueTopic)
	return tx.Exec(`INSERT INTO webhook_queue (webhook, event, news, due_at, delivery) VALUES (?, ?, ?, ?, ?)`, webhook, event, news, due, store.JSON(d))
}

// A turn is the event whose delivery is first in a queue.
type turn struct {
	Event int64
	DueAt time.Time
	// Template is as in [delivery].
	Template string
}

func nextTurn(q store.Querier, webhook string, news bool) (turn, bool, error) {
	return store.Maybe(q, func(t *turn) []any { return []any{&t.Event, &t.DueAt, &t.Template} },
		`SELECT event, due_at, delivery ->> 'template' FROM webhook_queue WHERE webhook = ? AND news = ? ORDER BY due_at, id LIMIT 1`, webhook, news)
}

// dequeue takes all deliveries that wait for an event, oldest first.
func dequeue(tx *store.Tx, event int64) ([]delivery, error) {
	waiting, err := store.All(tx, func(d *delivery) []any { return []any{store.JSON(d)} }, `SELECT delivery FROM webhook_queue WHERE event = ? ORDER BY id`, event)
	if err != nil {
		return nil, err
	}
	return waiting, tx.Exec(`DELETE FROM webhook_queue WHERE event = ?`, event)
}
