package taskboard

import (
	"context"
	"errors"
	"strings"
	"time"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/text"
)

// lease is how long a claim lasts without being renewed. It is longer than any one tool call.
const lease = 15 * time.Minute

// ReadyAssignees returns those for whom tasks of the kind are ready.
func ReadyAssignees(q store.Querier, kind Kind) ([]string, error) {
	// Skipping from one assignee to the next costs the same however many tasks each has. The +
	// stops SQLite from planning the query again for each value to see if a partial index fits.
	return store.Values[string](q, `WITH RECURSIVE next (assignee) AS (
		SELECT '' UNION ALL
		SELECT (SELECT min(assignee) FROM tasks INDEXED BY tasks_ready WHERE status = 'todo' AND due_at = 0 AND kind = +? AND assignee > next.assignee)
		FROM next WHERE assignee IS NOT NULL)
		SELECT assignee FROM next WHERE assignee != ''`, kind)
}

// Ready returns the assignee's ready tasks of a kind, the most pressing first.
func Ready(q store.Querier, kind Kind, assignee string, limit int) ([]Task, error) {
	return store.All(q, (*Task).fields, selectTasks+
		`INDEXED BY tasks_ready WHERE status = 'todo' AND due_at = 0 AND kind = ? AND assignee = ? ORDER BY rank, number LIMIT ?`, kind, assignee, limit)
}

// NextWork returns the most pressing ready task of any of the agents, outside the given lanes.
func NextWork(q store.Querier, agents, busyLanes []string) (Task, bool, error) {
	return store.Maybe(q, (*Task).fields, selectTasks+`WHERE number IN (
		SELECT (SELECT number FROM tasks INDEXED BY tasks_ready WHERE status = 'todo' AND due_at = 0 AND kind = 'work' AND assignee = agent.value
			AND assignee || ' ' || lane NOT IN (SELECT value FROM json_each(?2) WHERE value IS NOT NULL) ORDER BY rank, number LIMIT 1)
		FROM json_each(?1) AS agent) ORDER BY rank, number LIMIT 1`, store.JSON(agents), store.JSON(busyLanes))
}

// BusyLane names the task's conversation for [NextWork].
func (t *Task) BusyLane() string { return t.Assignee + " " + t.lane }

// Claim starts a task that is ready, and reports false if it is not. A task that is only
// waited on, such as a person's, has no holder.
func Claim(tx *store.Tx, by audit.Actor, t Task, holder string) (bool, error) {
	claimed, err := tx.Changed(`UPDATE tasks SET status = 'in_progress', claim = ?1, lease_until = iif(?1 = '', 0, ?2), quiet_since = ?3, updated_at = ?3
		WHERE id = ?4 AND status = 'todo' AND due_at = 0`, holder, tx.Now.Add(lease), tx.Now, t.ID)
	if err != nil || !claimed {
		return false, err
	}
	tx.Wake(SchedulerTopic)
	return true, record(tx, by, t, "claimed")
}

// RenewLease takes or renews the lease on a task in progress, which counts as progress. It
// reports false if the task has moved on or another holds it.
func RenewLease(tx *store.Tx, id, holder string) (bool, error) {
	return tx.Changed(`UPDATE tasks SET claim = ?1, lease_until = ?2, quiet_since = ?3, updated_at = ?3
		WHERE id = ?4 AND status = 'in_progress' AND claim IN ('', ?1)`, holder, tx.Now.Add(lease), tx.Now, id)
}

// Release gives a task up while it waits. It stays in progress.
func Release(tx *store.Tx, id, holder string) error {
	if id == "" {
		return nil
	}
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

// StopAwaiting undoes [Await], which counts as progress.
func StopAwaiting(tx *store.Tx, id, subject string) error {
	if err := tx.Exec(`DELETE FROM task_waits WHERE task = ? AND subject = ?`, id, subject); err != nil {
		return err
	}
	return restartStallTimer(tx, id)
}

// Checks reports the claims whose holder is dead or stuck. The running function says whether
// the service runs, and the repair calls it again.
func Checks(db *store.DB, running func() bool) []health.Result {
	const check = "claims"
	alive := running()
	stale, err := store.Values[string](db, `SELECT id FROM tasks WHERE claim != '' AND (NOT ? OR lease_until < ?) ORDER BY lease_until`, alive, time.Now())
	if err != nil {
		return []health.Result{health.Unreadable(check, err)}
	}
	tasks := text.Count(len(stale), "task") + " (" + text.Line(strings.Join(stale, ", "), 200) + ")"
	switch {
	case len(stale) == 0:
		return []health.Result{health.Good(check, "No claim on a task is stuck.")}
	case alive:
		return []health.Result{health.Warning(check, "The lease has run out on "+tasks+".",
			"See `countersign task show ID`. Resume a paused agent, cancel the task, or restart the service.")}
	}
	result := health.Warning(check, "A service that has ended still has a claim on "+tasks+".", "Start the service, or run `countersign doctor --fix`.")
	result.Repair = func(ctx context.Context) (string, error) {
		return "Released the claim on " + tasks + ".", db.Write(ctx, func(tx *store.Tx) error {
			// A service that starts after this question cannot claim before the commit.
			if running() {
				return errors.New("the service has started meanwhile")
			}
			return VoidLeases(tx)
		})
	}
	return []health.Result{result}
}
