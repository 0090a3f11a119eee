package taskboard

import (
	"sync"
	"time"

	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard/calendar"
)

// This file schedules the tasks that keep to a calendar.
//
// Such a task has two times. scheduled_for is its next run. due_at is when the scheduler next looks at it,
// which is earlier if the calendar rules out times before that run: they are then recorded as one skipped
// run. The rest of the package knows no calendars, and leaves the task unplanned for [Calendars] to take up.

const (
	// ByCalendar stands in the PausedBy of a task whose calendar has run out or cannot be read. No person can have this name.
	ByCalendar = "(calendar)"
	// unplanned is the due_at of a task whose calendar has not been asked about its scheduled_for yet.
	unplanned = 1
)

var byCalendar = audit.System("calendar")

// Calendars keeps tasks to their calendars.
type Calendars struct {
	Find FindCalendar
	// Tell reports tasks that have just been paused. The Result of each has the cause.
	Tell func(tx *store.Tx, paused []Task) error
}

// ReadingOnce returns c for one pass over many tasks, in which each calendar is read only once.
func (c Calendars) ReadingOnce() Calendars {
	find, found := c.Find, map[string]func() (*calendar.Calendar, error){}
	c.Find = func(name string) (*calendar.Calendar, error) {
		if found[name] == nil {
			found[name] = sync.OnceValues(func() (*calendar.Calendar, error) { return find(name) })
		}
		return found[name]()
	}
	return c
}

// setFirstTime makes a task wait for a time that its calendar, if it has one, may still rule out.
func setFirstTime(tx *store.Tx, t Task, first time.Time) error {
	if t.Calendar() == "" {
		return setDue(tx, t.ID, first)
	}
	return setTimes(tx, t.ID, time.UnixMilli(unplanned), first)
}

func setTimes(tx *store.Tx, id string, look, run time.Time) error {
	tx.Wake(SchedulerTopic)
	return tx.Exec(`UPDATE tasks SET due_at = max(?, 1), scheduled_for = ? WHERE id = ?`, look, run, id)
}

// firstUnsettled returns the earliest of a waiting task's times that has been neither run nor recorded as skipped.
func firstUnsettled(q store.Querier, t Task) (first time.Time, planned bool, err error) {
	look, err := store.Value[time.Time](q, `SELECT due_at FROM tasks WHERE id = ?`, t.ID)
	if look.UnixMilli() <= unplanned {
		return t.ScheduledFor, false, err
	}
	return look, true, err
}

// Plan gives a task that was just made or changed its next run at once, and returns it as it then is.
func (c Calendars) Plan(tx *store.Tx, id string) (Task, error) {
	t, err := Get(tx, id)
	if err != nil || t.Calendar() == "" || t.DueAt.IsZero() {
		return t, err
	}
	if err := c.replan(tx, t); err != nil {
		return t, err
	}
	return Get(tx, id)
}

// WithCalendar returns the tasks that wait for a time and keep to a calendar, paused ones too.
func WithCalendar(q store.Querier) ([]Task, error) {
	return store.All(q, (*Task).fields, selectTasks+openTimed+
		`AND iif(json_valid(spec), coalesce(spec ->> 'only_when_open', spec ->> 'only_on_open_days'), NULL) IS NOT NULL ORDER BY number`)
}

// PlanAll brings all tasks in line with the calendars as they are now. Those that a calendar has paused go on if they can.
func (c Calendars) PlanAll(tx *store.Tx) error {
	tasks, err := WithCalendar(tx)
	if err != nil {
		return err
	}
	var paused []Task
	together := Calendars{Find: c.Find, Tell: func(_ *store.Tx, more []Task) error {
		paused = append(paused, more...)
		return nil
	}}
	for _, t := range tasks {
		switch {
		case t.PausedBy == ByCalendar:
			err = together.resume(tx, t)
		case !t.DueAt.IsZero():
			err = together.replan(tx, t)
		}
		if err != nil {
			return err
		}
	}
	if len(paused) == 0 {
		return nil
	}
	return c.Tell(tx, paused)
}

// nextRun returns the task's first run from one of its times on. It fails unless the calendar covers both that and now.
func (c Calendars) nextRun(t Task, first, now time.Time) (o OpenTimes, run time.Time, err error) {
	if o, err = t.OpenTimes(c.Find); err != nil {
		return o, run, err
	}
	if o.recurs {
		run, err = o.from(first)
	} else {
		run = first
		_, err = o.allows(first)
	}
	if err == nil {
		_, err = o.allows(now)
	}
	return o, run, err
}

// plan makes a task wait for its first run from one of its times on.
func (c Calendars) plan(tx *store.Tx, t Task, first time.Time) error {
	_, run, err := c.nextRun(t, first, tx.Now)
	switch {
	case err != nil:
		return c.pause(tx, t, first, err)
	case run.IsZero():
		return move(tx, t.ID, Done, noFurtherTime)
	}
	return setTimes(tx, t.ID, first, run)
}

// replan plans a waiting task again, as its calendar may have changed. It changes nothing if the next run stays.
func (c Calendars) replan(tx *store.Tx, t Task) error {
	first, planned, err := firstUnsettled(tx, t)
	if err != nil {
		return err
	}
	if !planned {
		return c.plan(tx, t, first)
	}
	o, err := t.OpenTimes(c.Find)
	if err != nil {
		return c.pause(tx, t, first, err)
	}
	if o.recurs {
		if first, err = o.reconsider(tx, t, first); err != nil {
			return err
		}
	}
	if _, run, err := c.nextRun(t, first, tx.Now); err == nil && run.Equal(t.ScheduledFor) {
		return nil
	}
	return c.plan(tx, t, first)
}

// reconsider returns the time to plan from, which is before first if times that were written off are still to come.
func (o OpenTimes) reconsider(tx *store.Tx, t Task, first time.Time) (time.Time, error) {
	// No time may fire twice after the clock was set back a little.
	latest, err := store.Value[time.Time](tx, `SELECT coalesce((SELECT scheduled_for FROM tasks
		WHERE parent = ? AND parent != '' ORDER BY number DESC LIMIT 1), 0)`, t.ID)
	after := tx.Now
	if latest.After(after) && latest.Sub(after) < rescheduleAfter {
		after = latest
	}
	soon := o.timetable.Next(after)
	// An interval that counted from now would move at each restart.
	if open, _ := o.allows(tx.Now); soon.IsZero() || !soon.Before(first) || o.timetable.IsInterval() && !open {
		return first, err
	}
	return soon, err
}

// pause holds a task until its calendar can answer. It keeps the time to go on from.
func (c Calendars) pause(tx *store.Tx, t Task, first time.Time, cause error) error {
	why := tx.Scrub(pauseReason(cause))
	if t.PausedBy == ByCalendar && t.Result == why {
		return nil
	}
	if err := move(tx, t.ID, Blocked, why); err != nil {
		return err
	}
	if err := tx.Exec(`UPDATE tasks SET paused_by = ?, scheduled_for = ? WHERE id = ?`, ByCalendar, first, t.ID); err != nil {
		return err
	}
	if err := audit.Append(tx, byCalendar, "task.paused", t.ID, audit.Detail{"parent": t.Parent, "root": t.Root, "reason": why}); err != nil {
		return err
	}
	t.Result = why
	return c.Tell(tx, []Task{t})
}

// resume lets a task go on if its calendar can answer again. It catches up as it does after a downtime.
func (c Calendars) resume(tx *store.Tx, t Task) error {
	if _, _, err := c.nextRun(t, t.ScheduledFor, tx.Now); err != nil {
		return c.pause(tx, t, t.ScheduledFor, err)
	}
	if err := record(tx, byCalendar, t, "resumed"); err != nil {
		return err
	}
	blocked, err := hasBlockers(tx, t.ID)
	if err != nil {
		return err
	}
	if blocked {
		return move(tx, t.ID, Blocked, "")
	}
	if err := move(tx, t.ID, Todo, ""); err != nil {
		return err
	}
	return c.plan(tx, t, t.ScheduledFor)
}
