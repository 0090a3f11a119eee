package taskboard

import (
	"errors"

	"countersign/store"
	"countersign/store/audit"
)

// Restored stops the tasks of a restored backup from catching up on missed times, because they
// may have run since the backup. Schedules go on from now, and overdue one-time tasks are
// skipped. An overdue reminder comes late, as a repeat does less harm than a loss. It returns
// the tasks that it skipped and those that are ready.
func Restored(tx *store.Tx, by audit.Actor) (skipped, ready []string, err error) {
	due, err := store.All(tx, (*Task).fields, selectTasks+`WHERE status = 'todo' AND `+dueAt+` <= ?1
		OR status = 'blocked' AND paused_by = ?2 AND scheduled_for <= ?1 ORDER BY number`, tx.Now, ByCalendar)
	if err != nil {
		return nil, nil, err
	}
	for _, t := range due {
		switch {
		case t.Kind == Recurring:
			err = scheduleTask(tx, t)
		case t.Kind == ForPerson || t.Kind == Action || t.Kind == Reminder:
		case t.ScheduledFor.IsZero():
			ready = append(ready, t.ID)
		default:
			skipped = append(skipped, t.ID)
			err = skip(tx, by, t, "skipped: its time had passed when a backup was restored, so it may have run")
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return skipped, ready, nil
}

// ResetUnreadable makes the open tasks that cannot be read readable again, and returns them
// for the caller to end. What their spec and origin held stays in the row, under "unreadable".
func ResetUnreadable(tx *store.Tx) (reset []Task, err error) {
	ids, err := store.Values[string](tx, `SELECT id FROM tasks INDEXED BY tasks_open WHERE finished_at = 0`)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		if _, err := Get(tx, id); !errors.Is(err, store.ErrUnreadable) {
			continue
		}
		err := tx.Exec(`UPDATE tasks SET origin = '{}', spec = json_object('title', '(unreadable)', 'text', '(unreadable)',
			'assignees', json_array(assignee), 'unreadable', json_array(CAST(spec AS TEXT), CAST(origin AS TEXT))),
			due_at = 0, scheduled_for = 0, late = 0, spent = CAST(spent AS INTEGER), earlier_spent = CAST(earlier_spent AS INTEGER),
			lease_until = 0, created_at = CAST(created_at AS INTEGER), updated_at = ?
			WHERE id = ?`, tx.Now, id)
		if err != nil {
			return nil, err
		}
		t, err := Get(tx, id)
		if err != nil {
			return nil, err
		}
		reset = append(reset, t)
	}
	return reset, nil
}
