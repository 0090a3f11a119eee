package taskboard

import (
	"fmt"
	"time"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

const (
	// lateAfter is how long after its due time a run counts as late.
	lateAfter = time.Minute
	// maxOpenRuns is how many runs of one recurring task may wait for cards and people.
	maxOpenRuns = 500
	// maxFailures in a row pause a recurring task.
	maxFailures = 3
)

// overdue returns the tasks whose time has come, the earliest first.
func overdue(q store.Querier, now time.Time, limit int) ([]Task, error) {
	return store.All(q, (*Task).fields, selectTasks+`INDEXED BY tasks_timed
		WHERE status = 'todo' AND due_at > 0 AND due_at <= ? ORDER BY due_at LIMIT ?`, now, limit)
}

// NextDue returns the earliest time for which a task waits, or zero.
func NextDue(q store.Querier) (time.Time, error) {
	return store.Value[time.Time](q, `SELECT min(due_at) FROM tasks INDEXED BY tasks_timed WHERE status = 'todo' AND due_at > 0`)
}

// MarkAllDue makes ready up to limit tasks whose time has come. One that was to run once is
// skipped if it is too late for that.
func MarkAllDue(tx *store.Tx, calendars Calendars, limit int) error {
	due, err := overdue(tx, tx.Now, limit)
	if err != nil {
		return err
	}
	for _, t := range due {
		mark := markDue
		if t.Calendar() != "" {
			mark = calendars.markDue
		}
		if err := mark(tx, t); err != nil {
			return err
		}
	}
	return nil
}

func markDue(tx *store.Tx, t Task) error {
	if t.Kind != Recurring {
		if why := t.tooLate(t.ScheduledFor, tx.Now); why != "" {
			return skip(tx, audit.System("schedule"), t, why)
		}
		t.Late = tx.Now.Sub(t.ScheduledFor) > lateAfter
	}
	return makeReady(tx, t)
}

// tooLate returns why a run that was due at that time is skipped, or "" if it is not.
func (t *Task) tooLate(due, now time.Time) string {
	if late := now.Sub(due); t.CatchUp > 0 && late > t.CatchUp {
		return fmt.Sprintf("skipped: it was due %s ago, which is later than its catch_up allows", text.Duration(late))
	}
	return ""
}

// fire makes the run of a ready recurring task, and sets its next time. However many
// times were missed, there is one run at most.
func fire(tx *store.Tx, by audit.Actor, t Task) error {
	timetable, err := t.Timetable()
	if err != nil {
		return err
	}
	due := timetable.Last(t.ScheduledFor, tx.Now)
	next := timetable.Next(due)
	if next.IsZero() {
		err = move(tx, t.ID, Done, noFurtherTime)
	} else {
		err = setDue(tx, t.ID, next)
	}
	if err != nil {
		return err
	}
	return spawnOrSkip(tx, by, t, due)
}

func spawnOrSkip(tx *store.Tx, by audit.Actor, t Task, due time.Time) error {
	_, err := Spawn(tx, by, t, due)
	if refusal.Is(err) {
		return audit.Append(tx, by, "task.skipped", t.ID, audit.Detail{"due": due.UTC(), "reason": err.Error()})
	}
	return err
}

// Spawn makes one run of a recurring task, for the time that it was due. While an
// earlier run is still executing, or its runbook waits for approval, it makes none and returns a [refusal.Error].
func Spawn(tx *store.Tx, by audit.Actor, t Task, due time.Time) (Task, error) {
	var open, executing int
	_, err := store.One(tx, func(*struct{}) []any { return []any{&open, &executing} }, `SELECT count(*) FILTER (WHERE parent = ?1),
		count(*) FILTER (WHERE kind IN ('work', 'action', 'collector') AND (status = 'todo' OR claim != '')
			OR kind = 'runbook' AND status IN ('todo', 'in_progress'))
		FROM tasks INDEXED BY tasks_open_by_root WHERE root = ?1 AND finished_at = 0`, t.ID)
	switch {
	case err != nil:
		return t, err
	case executing > 0:
		return t, refusal.Errorf("an earlier run of %s has not finished", t.ID)
	case open >= maxOpenRuns:
		return t, refusal.Errorf("%d runs of %s are waiting for people, which is the limit", open, t.ID)
	}
	run := runOf(t, due)
	run.Late = tx.Now.Sub(due) > lateAfter
	if run, err = Create(tx, by, run); err != nil {
		return run, err
	}
	if why := t.tooLate(due, tx.Now); why != "" {
		return run, skip(tx, by, run, why)
	}
	return run, nil
}

func runOf(t Task, due time.Time) Task {
	run := Task{Spec: t.Spec, Origin: t.Origin, Parent: t.ID, ScheduledFor: due}
	run.Schedule, run.BlockedBy, run.Scheduled = "", nil, true
	run.dropCalendar()
	return run
}

// skip records that a task did not run, and why.
func skip(tx *store.Tx, by audit.Actor, t Task, why string) error {
	if err := move(tx, t.ID, Canceled, why); err != nil {
		return err
	}
	return audit.Append(tx, by, "task.skipped", t.ID, audit.Detail{"parent": t.Parent, "root": t.Root, "due": t.ScheduledFor.UTC(), "reason": why})
}

// CountRun counts a recurring task's failures in a row, and pauses it at the limit. It
// returns the reason if it did.
func CountRun(tx *store.Tx, by audit.Actor, t, run Task) (pausedFor string, err error) {
	if run.Status == Canceled || t.Status != Todo {
		return "", nil
	}
	failures, err := store.Value[int](tx, `UPDATE tasks SET failures = iif(?, failures + 1, 0) WHERE id = ? RETURNING failures`, run.Status == Failed, t.ID)
	if err != nil || failures < maxFailures {
		return "", err
	}
	pausedFor = fmt.Sprintf("its last %d runs failed, the latest with: %s", failures, text.Line(run.Result, 300))
	return pausedFor, Pause(tx, by, t, pausedFor)
}

// When the clock is set back by rescheduleAfter or more, schedules are computed again. After
// a smaller step they wait, so that no time fires twice.
const rescheduleAfter = 3 * time.Hour

// ClockJumped adjusts to a jump of the clock by d. It renews all leases, because their holders
// have had no time to do so.
func ClockJumped(tx *store.Tx, d time.Duration) error {
	if err := tx.Exec(`UPDATE tasks SET lease_until = ?, quiet_since = ? WHERE claim != ''`, tx.Now.Add(lease), tx.Now); err != nil {
		return err
	}
	if err := tx.Exec(`UPDATE tasks SET quiet_since = ?1 WHERE finished_at = 0 AND quiet_since > ?1 AND snoozed_until <= ?1`, tx.Now); err != nil {
		return err
	}
	if d > -rescheduleAfter {
		return nil
	}
	waiting, err := store.All(tx, (*Task).fields, selectTasks+`INDEXED BY tasks_timed WHERE status = 'todo' AND due_at > 0 AND kind = ?`, Recurring)
	if err != nil {
		return err
	}
	for _, t := range waiting {
		timetable, err := t.Timetable()
		if err != nil {
			continue // it is reported when the task fires
		}
		if next := timetable.Next(tx.Now); !next.IsZero() && next.Before(t.ScheduledFor) {
			if err := setFirstTime(tx, t, next); err != nil {
				return err
			}
		}
	}
	return nil
}
