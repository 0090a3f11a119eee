package taskboard

import (
	"errors"

	"countersign/store"
	"countersign/store/audit"
)

// Restored keeps a board from a backup from catching up on times that have passed, as
// those runs may have been made since. Schedules go on from now. It returns the tasks
// that were to run once at such a time, which are skipped, and those that are ready.
func Restored(tx *store.Tx, by audit.Actor) (skipped, ready []string, err error) {
	due, err := store.All(tx, (*Task).fields, selectTasks+`WHERE status = 'todo' AND due_at <= ? ORDER BY number`, tx.Now)
	for _, t := range due {
		switch {
		case t.Kind == Recurring:
			err = errors.Join(err, scheduleTask(tx, t))
		case t.Kind == ForPerson || t.Kind == Action:
		case t.ScheduledFor.IsZero():
			ready = append(ready, t.ID)
		default:
			skipped = append(skipped, t.ID)
			err = errors.Join(err, skip(tx, by, t, "skipped: its time had passed when a backup was restored, so it may have run"))
		}
	}
	return skipped, ready, err
}
