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
	// Known means that the source was stale in the schedule's run before, or that any earlier run has met the very same data.
	Known bool
}

// NoteStaleData records stale data for a task, and for each task above that waits for its result and will build on it.
// Of one source, the oldest known time is kept.
func NoteStaleData(tx *store.Tx, t Task, data StaleData) error {
	if err := NoteFreshData(tx, t, data.Source); err != nil {
		return err
	}
	return upToReport(tx, t, `INSERT INTO stale_data (task, source, as_of) VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET as_of = excluded.as_of
		WHERE excluded.as_of != 0 AND (as_of = 0 OR excluded.as_of < as_of)`, tx.Scrub(data.Source), data.AsOf)
}

// NoteFreshData records that a source has been read anew, which replaces what an earlier attempt at the task had from it.
func NoteFreshData(tx *store.Tx, t Task, source string) error {
	return upToReport(tx, t, `DELETE FROM stale_data WHERE task = ? AND source = ? AND earlier`, tx.Scrub(source))
}

// upToReport runs a statement for a task and for each above that waits for its result. The task's id is its first argument.
func upToReport(tx *store.Tx, t Task, statement string, args ...any) (err error) {
	// A parent is older than its child, so this ends.
	for {
		if err = tx.Exec(statement, append([]any{t.ID}, args...)...); err != nil || t.Parent == "" || !t.Quiet() {
			return err
		}
		if t, err = Get(tx, t.Parent); err != nil {
			return err
		}
	}
}

// StaleDataOf returns what [NoteStaleData] has recorded, the oldest first and unknown ages last.
func StaleDataOf(q store.Querier, t Task) ([]StaleData, error) {
	run := t.ID
	if t.Part {
		run = t.Parent
	}
	return store.All(q, func(d *StaleData) []any { return []any{&d.Source, &d.AsOf, &d.Known} }, `SELECT source, as_of, as_of != 0 AND (
		EXISTS (SELECT 1 FROM stale_data other WHERE other.source = own.source AND other.as_of != 0 AND other.task = (
			SELECT before.id FROM tasks run CROSS JOIN tasks before INDEXED BY tasks_by_parent ON before.parent = run.parent AND before.parent != ''
			WHERE run.id = ?4 AND before.number < run.number AND before.status = 'done' ORDER BY before.number DESC LIMIT 1))
		OR EXISTS (SELECT 1 FROM stale_data other CROSS JOIN tasks ON tasks.id = other.task
			WHERE other.source = own.source AND other.as_of = own.as_of AND tasks.root = ?2 AND tasks.number < ?3 AND tasks.status = 'done'))
		FROM stale_data own WHERE task = ?1 ORDER BY as_of = 0, as_of, source`, t.ID, t.Root, t.Number, run)
}

// carryStaleDataOver keeps a task's stale data until its source is read anew, as the agent may only reword its last report.
func carryStaleDataOver(tx *store.Tx, id string) error {
	return tx.Exec(`UPDATE stale_data SET earlier = 1 WHERE task = ?`, id)
}

func forgetStaleData(tx *store.Tx, id string) error {
	return tx.Exec(`DELETE FROM stale_data WHERE task = ?`, id)
}
