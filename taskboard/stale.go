package taskboard

import (
	"time"

	"countersign/store"
)

// StaleData is what a task has read that was older than its [Spec.MaxDataAge], or of unknown age.
type StaleData struct {
	Source string
	// AsOf is zero if the age is unknown.
	AsOf time.Time
	// Known means that another run of the same schedule has met the very same data.
	Known bool
}

// NoteStaleData records stale data for a task, and for each task above that waits for its result and will build on it.
// Of one source, the oldest known time is kept.
func NoteStaleData(tx *store.Tx, t Task, data StaleData) (err error) {
	// A parent is older than its child, so this ends.
	for {
		err = tx.Exec(`INSERT INTO stale_data VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET as_of = excluded.as_of
			WHERE excluded.as_of != 0 AND (as_of = 0 OR excluded.as_of < as_of)`, t.ID, tx.Scrub(data.Source), data.AsOf)
		if err != nil || t.Parent == "" || !t.Quiet() {
			return err
		}
		if t, err = Get(tx, t.Parent); err != nil {
			return err
		}
	}
}

// StaleDataOf returns what [NoteStaleData] has recorded since the task was last started afresh, the oldest first and unknown ages last.
func StaleDataOf(q store.Querier, t Task) ([]StaleData, error) {
	return store.All(q, func(d *StaleData) []any { return []any{&d.Source, &d.AsOf, &d.Known} }, `SELECT source, as_of,
		EXISTS (SELECT 1 FROM stale_data other CROSS JOIN tasks ON tasks.id = other.task
			WHERE other.source = own.source AND other.as_of = own.as_of AND tasks.root = ?2 AND tasks.number < ?3 AND tasks.status = 'done')
		FROM stale_data own WHERE task = ?1 ORDER BY as_of = 0, as_of, source`, t.ID, t.Root, t.Number)
}

func forgetStaleData(tx *store.Tx, id string) error {
	return tx.Exec(`DELETE FROM stale_data WHERE task = ?`, id)
}
