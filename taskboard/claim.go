package taskboard

import (
	"time"

	"countersign/store"
	"countersign/store/audit"
)

// lease is how long a claim stands without a sign of progress.
const lease = 15 * time.Minute

// ReadyAssignees returns those for whom tasks of the kind are ready.
func ReadyAssignees(q store.Querier, kind Kind) ([]string, error) {
	return store.Values[string](q, `SELECT DISTINCT assignee FROM tasks WHERE status = 'todo' AND kind = ?`, kind)
}

// Ready returns the tasks that the assignee should take next.
func Ready(q store.Querier, kind Kind, assignee string, limit int) ([]Task, error) {
	return store.All(q, (*Task).fields, selectTasks+`WHERE status = 'todo' AND kind = ? AND assignee = ? ORDER BY number LIMIT ?`, kind, assignee, limit)
}

// Claim starts a task that is ready, and reports false if it is not.
func Claim(tx *store.Tx, by audit.Stamp, id, holder string) (bool, error) {
	claimed, err := tx.Changed(`UPDATE tasks SET status = 'in_progress', claim = ?, lease_until = ?, updated_at = ?
		WHERE id = ? AND status = 'todo'`, holder, tx.Now.Add(lease), tx.Now, id)
	if err != nil || !claimed {
		return false, err
	}
	return true, audit.Append(tx, by, "task.claimed", id, nil)
}

// Hold takes or renews the lease on a task in progress. It reports false if the task
// has ended or another holds it.
func Hold(tx *store.Tx, id, holder string) (bool, error) {
	return tx.Changed(`UPDATE tasks SET claim = ?1, lease_until = ?2, updated_at = ?3
		WHERE id = ?4 AND status = 'in_progress' AND claim IN ('', ?1)`, holder, tx.Now.Add(lease), tx.Now, id)
}

// Release gives a task up while it waits. It stays in progress.
func Release(tx *store.Tx, id, holder string) error {
	return tx.Exec(`UPDATE tasks SET claim = '', lease_until = 0, updated_at = ? WHERE id = ? AND claim = ?`, tx.Now, id, holder)
}

// VoidLeases ends every claim. The service calls it at its start, when no holder lives.
func VoidLeases(tx *store.Tx) error {
	return tx.Exec(`UPDATE tasks SET claim = '', lease_until = 0 WHERE claim != ''`)
}

// Await records that the task cannot end before the subject has.
func Await(tx *store.Tx, id, subject string) error {
	return tx.Exec(`INSERT OR IGNORE INTO task_waits VALUES (?, ?)`, id, subject)
}

// StopAwaiting undoes [Await].
func StopAwaiting(tx *store.Tx, id, subject string) error {
	return tx.Exec(`DELETE FROM task_waits WHERE task = ? AND subject = ?`, id, subject)
}

// End gives a task its last status and its result. It reports false if it had ended already.
func End(tx *store.Tx, by audit.Stamp, id string, status Status, result string) (bool, error) {
	ended, err := tx.Changed(`UPDATE tasks SET status = ?1, result = ?2, claim = '', lease_until = 0, updated_at = ?3, finished_at = ?3
		WHERE id = ?4 AND finished_at = 0`, status, tx.Scrub(result), tx.Now, id)
	if err != nil || !ended {
		return false, err
	}
	if err := tx.Exec(`DELETE FROM task_waits WHERE task = ?`, id); err != nil {
		return false, err
	}
	return true, audit.Append(tx, by, "task."+string(status), id, nil)
}
