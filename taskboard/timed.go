package taskboard

import (
	"cmp"
	"strings"
	"time"

	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard/schedule"
)

// This file is about timed tasks: schedules, reminders, and tasks that wait for their `at`.

const openTimed = `INDEXED BY tasks_schedules WHERE finished_at = 0 AND (kind = 'recurring' OR due_at > 0 OR paused_by != '') `

// Timed returns the open timed tasks of a requester, or of everyone if that is "". The one that is due next comes
// first, and paused ones come last.
func Timed(q store.Querier, requester string, limit int) ([]Task, error) {
	return store.All(q, (*Task).fields, selectTasks+openTimed+`AND (?1 = '' OR origin ->> 'requester' = ?1)
		ORDER BY status = 'blocked', `+dueAt+`, number LIMIT ?2`, requester, limit)
}

// CountReminders returns how many open reminders a requester has set, and how many of those the run has made.
func CountReminders(q store.Querier, requester, run string) (all, ofRun int, err error) {
	_, err = store.One(q, func(*struct{}) []any { return []any{&all, &ofRun} }, `SELECT count(*), count(*) FILTER (WHERE origin ->> '$.asked_by.run' = ?)
		FROM tasks `+openTimed+`AND assignee = ? AND origin ->> 'requester' = ?`, run, Reminders, requester)
	return all, ofRun, err
}

// IsTimed reports whether the task recurs, or was given a time.
func (t *Task) IsTimed() bool { return t.Schedule != "" || !t.At.IsZero() || t.PausedBy != "" }

// Waits reports whether the task is timed and its time is still to come, or would be if it were not blocked.
func (t *Task) Waits() bool {
	return t.IsTimed() && (t.Status == Blocked || t.Status == Todo && (t.Kind == Recurring || !t.DueAt.IsZero()))
}

// Paused reports whether a person or the service has paused the task. One that only waits for blockers has no reason.
func (t *Task) Paused() bool {
	return t.Status == Blocked && (t.PausedBy != "" || t.Kind == Recurring && t.Result != "")
}

// Noun is what messages call a timed task.
func (s *Spec) Noun() string {
	switch {
	case s.Remind:
		return "reminder"
	case s.Schedule != "":
		return "schedule"
	}
	return "task"
}

// Location returns the zone of the spec's times.
func (s *Spec) Location() *time.Location {
	zone, err := text.Zone(s.Timezone)
	if s.Timezone == "" || err != nil { // it was checked when the spec was made
		return time.UTC
	}
	return zone
}

// SetWhen gives a new spec its schedule or its time, as that was typed. The spec's zone must be set.
func (s *Spec) SetWhen(typed string, now time.Time) (err error) {
	if schedule.Recurs(typed) {
		s.Schedule, s.At = strings.TrimSpace(typed), time.Time{}
		_, err = s.Timetable()
		return err
	}
	s.At, err = schedule.ParseMoment(typed, now.In(s.Location()))
	return err
}

// SetZone gives the spec the zone with that name, or the fallback if the name is empty.
func (s *Spec) SetZone(name string, fallback *time.Location) (err error) {
	zone := fallback
	if name != "" {
		if zone, err = text.Zone(name); err != nil {
			return err
		}
	}
	s.Timezone = zone.String()
	return nil
}

// A Change is what someone wants different about a timed task. What is empty stays.
type Change struct {
	// When is a schedule or a time, as typed. A time of day alone keeps the days.
	When, Timezone, Text string
	ReportTo             relay.Address
	// These name a calendar, or are "none".
	OnlyWhenOpen, OnlyOnOpenDays string
}

// Changed returns the spec after a change. What is wrong is a [refusal.Error].
func (s *Spec) Changed(c Change, now time.Time) (Spec, error) {
	next := *s
	if c == (Change{}) {
		return next, refusal.Errorf("say what is to change: its time, its timezone, its text or report_to")
	}
	if err := next.SetZone(c.Timezone, s.Location()); err != nil {
		return next, err
	}
	if !next.At.IsZero() && next.Timezone != s.Timezone { // 09:00 stays 09:00, as it does in a schedule
		next.At = text.FirstInstantAt(text.WallClock(s.At.In(s.Location())), next.Location())
	}
	if c.Text != "" {
		next.Text, next.Title = c.Text, ""
	}
	next.ReportTo = cmp.Or(c.ReportTo, s.ReportTo)
	if err := next.SetCalendar(c.OnlyWhenOpen, c.OnlyOnOpenDays); err != nil {
		return next, err
	}
	if c.When != "" {
		if err := next.retime(c.When, now); err != nil {
			return next, err
		}
	}
	if !next.At.Equal(s.At) {
		if err := schedule.CheckAhead(next.At, now, next.Location()); err != nil {
			return next, err
		}
	}
	return next, next.Check()
}

func (s *Spec) retime(typed string, now time.Time) error {
	clock, isClock := schedule.ParseClock(typed)
	if s.Schedule != "" && !schedule.Recurs(typed) {
		moved, hasOneTime := schedule.AtClock(s.Schedule, clock)
		if !isClock || !hasOneTime {
			return refusal.Errorf(`it recurs (%s), and %q is no schedule; give one such as "0 9 * * 1-5", or cancel it and set a single time`, s.Schedule, text.Line(typed, 60))
		}
		s.Schedule = moved
		return nil
	}
	if sameDay := clock.On(s.At.In(s.Location()), 0); isClock && sameDay.After(now) {
		s.At = sameDay
		return nil
	}
	return s.SetWhen(typed, now)
}

// Retimed reports whether the spec comes at other times than the old one.
func (s *Spec) Retimed(old Spec) bool {
	return s.Schedule != old.Schedule || s.Schedule != "" && s.Timezone != old.Timezone || !s.At.Equal(old.At) || !s.sameCalendar(old)
}

// Reschedule stores a timed task's changed spec and origin, under the same id. One that is paused stays so.
func Reschedule(tx *store.Tx, by audit.Actor, old, t Task) error {
	if err := t.redefine(tx); err != nil {
		return err
	}
	if (t.Retimed(old.Spec) || old.Status.Ended()) && (!old.Paused() || old.PausedBy == ByCalendar) {
		if err := scheduleTask(tx, t); err != nil {
			return err
		}
	}
	terms := func(t Task) audit.Detail {
		detail := audit.Detail{"title": t.Title, "timezone": t.Timezone, "report_to": t.ReportTo.String()}
		if t.Schedule != "" {
			detail["schedule"] = t.Schedule
		} else {
			detail["at"] = t.At.UTC()
		}
		if t.Calendar() != "" {
			detail["calendar"] = t.Calendar()
		}
		return detail
	}
	return audit.Append(tx, by, "task.rescheduled", t.ID, audit.Detail{"from": terms(old), "to": terms(t)})
}

// Hold pauses a timed task because a person wants that. Unlike one that [Pause] holds, it is not nudged.
func (b *Board) Hold(tx *store.Tx, by audit.Actor, t Task, who string) error {
	if err := Pause(tx, by, t, "paused by "+who); err != nil {
		return err
	}
	if err := tx.Exec(`UPDATE tasks SET paused_by = ? WHERE id = ?`, who, t.ID); err != nil {
		return err
	}
	return b.closeNudge(tx, t.ID, "Paused by "+who+".")
}

// Resume lets a paused task go on. A schedule makes up for none of the times that it has missed.
func (b *Board) Resume(tx *store.Tx, by audit.Actor, t Task, who string) error {
	if err := t.redefine(tx); err != nil {
		return err
	}
	if err := tx.Exec(`UPDATE tasks SET failures = 0 WHERE id = ?`, t.ID); err != nil {
		return err
	}
	if err := scheduleTask(tx, t); err != nil {
		return err
	}
	if err := record(tx, by, t, "resumed"); err != nil {
		return err
	}
	return b.closeNudge(tx, t.ID, "Resumed by "+who+".")
}
