package taskboard

import (
	"fmt"
	"time"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// This file runs or skips the tasks that keep to a calendar, when their time has come.

// markDue is for a task that has a calendar.
func (c Calendars) markDue(tx *store.Tx, t Task) error {
	first, planned, err := firstUnsettled(tx, t)
	switch {
	case err != nil:
		return err
	case !planned:
		return c.plan(tx, t, first)
	case t.Kind == Recurring && first.Equal(t.ScheduledFor):
		return makeReady(tx, t)
	}
	o, run, err := c.nextRun(t, first, tx.Now)
	switch {
	case err != nil:
		return c.pause(tx, t, first, err)
	case o.recurs && run.After(first):
		why := fmt.Sprintf("skipped: %s; no run until %s", o.closed(first, run), text.Time(run, o.zone))
		if err := skipRun(tx, t, first, why); err != nil {
			return err
		}
		return setDue(tx, t.ID, run)
	case o.recurs: // the calendar has just been changed
		return c.plan(tx, t, first)
	}
	if why := o.rulesOut(first, tx.Now); why != "" {
		return skip(tx, byCalendar, t, why)
	}
	t.dropCalendar()
	if err := t.redefine(tx); err != nil {
		return err
	}
	return markDue(tx, t)
}

// rulesOut returns why a run that was due at that time is skipped, or "" if it is not. The calendar must cover both times.
func (o OpenTimes) rulesOut(due, now time.Time) string {
	if open, _ := o.allows(due); !open {
		return "skipped: " + o.closed(due, due)
	}
	if open, _ := o.allows(now); !open && !o.wholeDays && now.Sub(due) > lateAfter {
		return fmt.Sprintf("skipped: it was due %s ago, and now %s", text.Duration(now.Sub(due)), o.closed(now, now))
	}
	return ""
}

// Fire makes the run of a ready recurring task that has a calendar, and sets its next time. However many
// times were missed, there is one run at most.
func (c Calendars) Fire(tx *store.Tx, by audit.Actor, t Task) error {
	o, _, err := c.nextRun(t, t.ScheduledFor, tx.Now)
	if err != nil {
		return c.pause(tx, t, t.ScheduledFor, err)
	}
	due := o.last(t.ScheduledFor, tx.Now)
	if due.IsZero() { // the calendar has been changed, or the clock set back
		return c.plan(tx, t, t.ScheduledFor)
	}
	if why := o.rulesOut(due, tx.Now); why != "" {
		err = skipRun(tx, t, due, why)
	} else {
		err = spawnOrSkip(tx, by, t, due)
	}
	if err != nil {
		return err
	}
	return c.plan(tx, t, o.timetable.Next(due))
}

// skipRun records a run of a recurring task that never starts.
func skipRun(tx *store.Tx, t Task, due time.Time, why string) error {
	run, err := insert(tx, byCalendar, runOf(t, due))
	if err != nil {
		return err
	}
	return skip(tx, byCalendar, run, why)
}
