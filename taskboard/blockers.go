package taskboard

import (
	"slices"
	"time"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
)

// setBlockers replaces a task's blockers. It refuses a recurring task and one that would make a cycle.
func setBlockers(tx *store.Tx, id string, blockers []string) error {
	had, err := store.Values[string](tx, `DELETE FROM task_blockers WHERE task = ? RETURNING blocker`, id)
	if err != nil {
		return err
	}
	for _, typed := range blockers {
		blocker, err := Get(tx, typed)
		if err != nil {
			return err
		}
		if blocker.Kind == Recurring {
			return refusal.Errorf("%s recurs and is never done, so it cannot block %s", blocker.ID, id)
		}
		if !slices.Contains(had, blocker.ID) {
			if err := refuseCycle(tx, id, blocker.ID); err != nil {
				return err
			}
		}
		if err := tx.Exec(`INSERT OR IGNORE INTO task_blockers VALUES (?, ?)`, id, blocker.ID); err != nil {
			return err
		}
	}
	return nil
}

// refuseCycle refuses a blocker that needs the task itself. A task needs its blockers, and a parent its open children.
func refuseCycle(q store.Querier, id, blocker string) error {
	// Following what the blocker needs can mean a long chain, and is pointless if nothing needs the task.
	needed, err := store.Value[bool](q, `SELECT parent != '' OR EXISTS (SELECT 1 FROM task_blockers WHERE blocker = ?1) FROM tasks WHERE id = ?1`, id)
	if err != nil {
		return err
	}
	if !needed && blocker != id {
		return nil
	}
	cycle, err := store.Value[bool](q, `WITH RECURSIVE needs (id) AS (SELECT ?1
		UNION SELECT blocker FROM needs CROSS JOIN task_blockers ON task = needs.id
		UNION SELECT tasks.id FROM needs CROSS JOIN tasks INDEXED BY tasks_open_by_parent ON parent = needs.id
			WHERE parent != '' AND finished_at = 0)
		SELECT EXISTS (SELECT 1 FROM needs WHERE id = ?2)`, blocker, id)
	if err != nil || !cycle {
		return err
	}
	return refusal.Errorf("%s cannot be blocked by %s, which needs %[1]s itself: that is a cycle", id, blocker)
}

// hasBlockers reports whether any of the task's blockers is not done.
func hasBlockers(q store.Querier, id string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM task_blockers JOIN tasks ON tasks.id = blocker WHERE task = ? AND status != 'done')`, id)
}

// dropLostBlockers frees a task of blockers that failed or were canceled, and returns the rest.
func dropLostBlockers(tx *store.Tx, id string) ([]string, error) {
	err := tx.Exec(`DELETE FROM task_blockers WHERE task = ? AND EXISTS
		(SELECT 1 FROM tasks WHERE id = blocker AND status IN ('failed', 'canceled'))`, id)
	if err != nil {
		return nil, err
	}
	return store.Values[string](tx, `SELECT blocker FROM task_blockers WHERE task = ? ORDER BY blocker`, id)
}

// Block sets a task aside, with a reason, until the blockers are done or it is reopened.
func Block(tx *store.Tx, by audit.Actor, t Task, blockers []string, reason string) error {
	t.BlockedBy = slices.Compact(slices.Sorted(slices.Values(append(t.BlockedBy, blockers...))))
	if err := t.Check(); err != nil {
		return err
	}
	if err := setBlockers(tx, t.ID, t.BlockedBy); err != nil {
		return err
	}
	blocked, err := hasBlockers(tx, t.ID)
	if err != nil {
		return err
	}
	if len(blockers) > 0 && !blocked {
		return refusal.Errorf("those tasks are done already, so nothing blocks %s", t.ID)
	}
	if err := t.redefine(tx); err != nil {
		return err
	}
	return transition(tx, by, t, Blocked, reason)
}

// dependents returns the blocked tasks that name id as a blocker, except those that a person has paused.
func dependents(q store.Querier, id string) ([]Task, error) {
	return store.All(q, (*Task).fields, selectTasks+`WHERE id IN (SELECT task FROM task_blockers WHERE blocker = ?) AND +status = 'blocked' AND paused_by = ''`, id)
}

func (b *Board) unblockDependents(tx *store.Tx, by audit.Actor, id string) error {
	blocked, err := dependents(tx, id)
	if err != nil {
		return err
	}
	for _, t := range blocked {
		if err := b.unblock(tx, by, t); err != nil {
			return err
		}
	}
	return nil
}

// unblock makes a blocked task todo if all its blockers are done. If they are not, the
// time until it counts as stalled starts afresh.
func (b *Board) unblock(tx *store.Tx, by audit.Actor, t Task) error {
	blocked, err := hasBlockers(tx, t.ID)
	if err != nil {
		return err
	}
	if blocked {
		return restartStallTimer(tx, t.ID)
	}
	if t.At.Before(tx.Now) {
		t.At = time.Time{} // waiting for blockers must not count as a missed run
	}
	if err := scheduleTask(tx, t); err != nil {
		return err
	}
	if err := record(tx, by, t, "unblocked"); err != nil {
		return err
	}
	return b.closeNudge(tx, t.ID, "It is no longer blocked.")
}

// blockDependents blocks the tasks that have not started and depend on a task that was reopened.
func blockDependents(tx *store.Tx, id string) error {
	waiting, err := store.Values[string](tx, `SELECT task FROM task_blockers JOIN tasks ON tasks.id = task WHERE blocker = ? AND +status = 'todo'`, id)
	if err != nil {
		return err
	}
	for _, dependent := range waiting {
		if err := move(tx, dependent, Blocked, ""); err != nil {
			return err
		}
	}
	return nil
}
