package taskboard

import (
	"errors"
	"time"

	"countersign/store"
)

// correction is the least step back after which schedules start afresh. After a smaller
// one they wait, so that no time fires twice.
const correction = 3 * time.Hour

// ClockJumped follows a jump of the clock by d. Leases are renewed, as their holders have
// had no time to do so.
func ClockJumped(tx *store.Tx, d time.Duration) error {
	err := errors.Join(
		tx.Exec(`UPDATE tasks SET lease_until = ?, quiet_since = ? WHERE claim != ''`, tx.Now.Add(lease), tx.Now),
		tx.Exec(`UPDATE tasks SET quiet_since = ?1 WHERE finished_at = 0 AND quiet_since > ?1 AND snoozed_until <= ?1`, tx.Now))
	if err != nil || d > -correction {
		return err
	}
	waiting, err := store.All(tx, (*Task).fields, selectTasks+`INDEXED BY tasks_timed WHERE status = 'todo' AND due_at > 0 AND kind = ?`, Recurring)
	for _, t := range waiting {
		// A schedule that cannot be read is reported when it fires.
		if timetable, unread := t.Timetable(); unread == nil {
			if next := timetable.Next(tx.Now); !next.IsZero() && next.Before(t.ScheduledFor) {
				err = errors.Join(err, setDue(tx, t.ID, next))
			}
		}
	}
	return err
}
