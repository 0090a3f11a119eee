package taskboard

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard/calendar"
	"countersign/taskboard/schedule"
)

// This file works out which of a task's times its calendar allows.

const (
	// longEnough is how much of a calendar must rule out every time before a schedule counts as never coming.
	longEnough = 366 * 24 * time.Hour
	// patternYears is how far a weekly pattern is searched. It is as far as [schedule.Schedule.Next] looks.
	patternYears = 9
	// holidaysNamed is the most holidays that the reason for a skip lists.
	holidaysNamed = 3
)

// A FindCalendar returns a calendar by its name, or a [refusal.Error].
type FindCalendar func(name string) (*calendar.Calendar, error)

// Calendar returns the name of the calendar that the task keeps to, or "".
func (s Spec) Calendar() string { return cmp.Or(s.OnlyWhenOpen, s.OnlyOnOpenDays) }

// dropCalendar is for a run whose time has been allowed, or that a person has asked for.
func (s *Spec) dropCalendar() { s.OnlyWhenOpen, s.OnlyOnOpenDays = "", "" }

func (s *Spec) sameCalendar(other Spec) bool {
	return s.OnlyWhenOpen == other.OnlyWhenOpen && s.OnlyOnOpenDays == other.OnlyOnOpenDays
}

// noCalendar stands for the name of a calendar, to say that a task is to keep to none.
const noCalendar = "none"

// SetCalendar gives the spec the calendar that was typed for only_when_open or only_on_open_days, in place of
// any that it has. If neither was, it changes nothing.
func (s *Spec) SetCalendar(whenOpen, onOpenDays string) (err error) {
	if whenOpen == "" && onOpenDays == "" {
		return nil
	}
	name := func(typed string) (string, error) {
		if typed == "" || strings.EqualFold(typed, noCalendar) {
			return "", nil
		}
		return calendar.ParseName(typed)
	}
	if s.OnlyWhenOpen, err = name(whenOpen); err != nil {
		return err
	}
	s.OnlyOnOpenDays, err = name(onOpenDays)
	return err
}

// calendarWords continues the words for a task's times.
func (s *Spec) calendarWords() string {
	switch {
	case s.OnlyWhenOpen != "":
		return ", only while " + s.OnlyWhenOpen + " is open"
	case s.OnlyOnOpenDays != "":
		return ", only on days when " + s.OnlyOnOpenDays + " is open"
	}
	return ""
}

// OpenTimes are the times of a task that its calendar allows.
type OpenTimes struct {
	calendar *calendar.Calendar
	// wholeDays means that only the date counts, as the task's zone has it.
	wholeDays bool
	zone      *time.Location
	recurs    bool
	timetable schedule.Schedule
}

// OpenTimes returns the times of a spec that has a calendar.
func (s *Spec) OpenTimes(find FindCalendar) (o OpenTimes, err error) {
	o = OpenTimes{wholeDays: s.OnlyOnOpenDays != "", zone: s.Location(), recurs: s.Schedule != ""}
	if o.calendar, err = find(s.Calendar()); err != nil || !o.recurs {
		return o, err
	}
	o.timetable, err = s.Timetable()
	return o, err
}

// CheckCalendar refuses a spec that its calendar would never let run. If the calendar ends before
// the first time, the error is a [*calendar.RangeError].
func (s *Spec) CheckCalendar(find FindCalendar, now time.Time) error {
	if s.Calendar() == "" {
		return nil
	}
	if s.Schedule == "" && s.At.IsZero() {
		return refusal.Errorf("a calendar only rules out times, and this task has none; give it a schedule or a time (at)")
	}
	o, err := s.OpenTimes(find)
	switch {
	case err != nil:
		return err
	case o.recurs:
		_, err = o.Next(now)
		return err
	case !s.At.After(now): // a task file is read again after its time
		return nil
	}
	if open, err := o.allows(s.At); err != nil || open {
		return err
	}
	return refusal.Errorf("%s on %s, so the task would not run; %s", o.closed(s.At, s.At), text.Time(s.At, o.zone), o.wayOut(s.At))
}

func (o OpenTimes) dateOf(t time.Time) calendar.Date {
	if o.wholeDays {
		return calendar.NewDate(t.In(o.zone).Date())
	}
	return o.calendar.DateOf(t)
}

func (o OpenTimes) allows(t time.Time) (bool, error) {
	session, err := o.calendar.Session(o.dateOf(t))
	return session.Contains(t) || o.wholeDays && !session.Closed(), err
}

// Next returns the schedule's first allowed time after the given one, or zero if the schedule has ended.
func (o OpenTimes) Next(after time.Time) (time.Time, error) { return o.from(o.timetable.Next(after)) }

// from returns the first allowed time that is not before one of the schedule's times.
func (o OpenTimes) from(first time.Time) (time.Time, error) {
	at, err := o.search(first)
	if err == nil || o.dateOf(first) < o.calendar.First {
		return at, err
	}
	// The calendar has run out, which is not the cause if a longer one would not help.
	pattern, usual := o, *o.calendar
	usual.Holidays, usual.EarlyCloses, usual.Last = nil, nil, o.dateOf(first.AddDate(patternYears, 0, 0))
	pattern.calendar = &usual
	if _, never := pattern.search(first); never != nil {
		return at, refusal.Errorf("the schedule never comes while %s is open; %s", usual.Name, o.wayOut(first))
	}
	if o.calendar.End().Sub(first) > longEnough {
		return at, refusal.Errorf("up to %s, the schedule comes only when %s is closed for a holiday; choose other days", o.calendar.Last, usual.Name)
	}
	return at, err
}

// search takes a step or two for each day, and ends with the calendar at the latest.
func (o OpenTimes) search(at time.Time) (time.Time, error) {
	for !at.IsZero() {
		open, err := o.allows(at)
		if err != nil {
			return time.Time{}, err
		}
		if open {
			return at.In(o.zone), nil
		}
		if at, err = o.pastClosure(at); err != nil {
			return time.Time{}, err
		}
	}
	return at, nil
}

// pastClosure returns the schedule's next time that may be allowed, after one that is not. An interval has no
// fixed times, so it waits for the opening. For whole days it keeps its beat, and one of a day or more its time of day.
func (o OpenTimes) pastClosure(at time.Time) (time.Time, error) {
	if o.wholeDays {
		return o.onLaterDay(at.In(o.zone)), nil
	}
	opening, err := o.calendar.NextOpen(at)
	if err != nil || o.timetable.IsInterval() {
		return opening, err
	}
	return o.timetable.Next(opening.Add(-time.Second)), nil
}

func (o OpenTimes) onLaterDay(at time.Time) time.Time {
	midnight := text.Clock(0).On(at, 1)
	if !o.timetable.IsInterval() {
		return o.timetable.Next(midnight.Add(-time.Second))
	}
	every := o.timetable.Next(at).Sub(at)
	if every >= 24*time.Hour {
		return text.FirstInstantAt(text.WallClock(at).AddDate(0, 0, 1), o.zone)
	}
	beats := (midnight.Sub(at) + every - 1) / every
	return at.Add(beats * every)
}

// last returns the latest allowed time from one of the schedule's times up to now, or zero.
func (o OpenTimes) last(first, now time.Time) (last time.Time) {
	// Widening the search from now backwards keeps it short after a long downtime.
	for span := time.Hour; ; span *= 8 {
		at, whole := first, o.timetable.IsInterval() || !now.Add(-span).After(first)
		if !whole {
			at = o.timetable.Next(now.Add(-span))
		}
		// An error gives zero. It lies ahead, where planning the next time meets it.
		for at, _ = o.search(at); !at.IsZero() && !at.After(now); at, _ = o.search(o.timetable.Next(at)) {
			last = at
		}
		if whole || !last.IsZero() {
			return last
		}
	}
}

// closed says "NYSE is closed", with the holidays and early closes from one time to another.
func (o OpenTimes) closed(from, to time.Time) string {
	var causes []string
	for day := o.dateOf(from); day <= o.dateOf(to) && len(causes) < holidaysNamed; day++ {
		session, _ := o.calendar.Session(day) // a day that is not covered has no cause to name
		cause := session.Holiday
		if session.Early && !o.wholeDays && !session.Close.After(to) {
			cause = "early close"
		}
		if cause != "" && !slices.Contains(causes, cause) {
			causes = append(causes, cause)
		}
	}
	if len(causes) == 0 {
		return o.calendar.Name + " is closed"
	}
	return o.calendar.Name + " is closed (" + strings.Join(causes, ", ") + ")"
}

// wayOut names the usual hours around a time, in the task's zone too, and what to do about a time outside them.
func (o OpenTimes) wayOut(around time.Time) string {
	c := o.calendar
	usual := "it is open on " + c.WeekdayWords()
	if o.wholeDays {
		return usual + ", so choose one of those days that is no holiday"
	}
	opens, closes := c.Opens.On(around.In(c.Zone), 0), c.Closes.On(around.In(c.Zone), 0)
	hours := func(zone *time.Location) string {
		name := zone.String()
		if zone == time.Local { // which is called "Local"
			name = opens.In(zone).Format("MST")
		}
		return fmt.Sprintf("%s to %s (%s)", opens.In(zone).Format("15:04"), closes.In(zone).Format("15:04"), name)
	}
	usual += " from " + hours(c.Zone)
	if o.zone.String() != c.Zone.String() {
		usual += ", which is " + hours(o.zone) + opens.Format(" on 2 Jan")
	}
	return usual + ". Choose a time from the opening to before the close, or write only_on_open_days in place of only_when_open for any time of an open day"
}

// seasonCaution warns of a daily time that is within an exchange's hours only while the two zones are a certain way apart.
func (s *Spec) seasonCaution(timetable schedule.Schedule, now time.Time) string {
	c, found := calendar.BuiltIn(s.OnlyWhenOpen)
	if !found || !timetable.OnceADay() {
		return ""
	}
	wall, hours := text.WallClock(timetable.Next(now)), text.Hours{From: c.Opens, Until: c.Closes}
	within := func(week int) bool {
		return hours.Contains(text.FirstInstantAt(wall.AddDate(0, 0, 7*week), s.Location()).In(c.Zone))
	}
	for week := range 53 {
		if within(week) != within(0) {
			return fmt.Sprintf("Because of summer time, %s is open at that time for only a part of the year. To follow its clock, use the timezone %s.", c.Name, c.Zone)
		}
	}
	return ""
}

// pauseReason words a calendar's error so that it stays the same from day to day.
func pauseReason(err error) string {
	if outside, is := errors.AsType[*calendar.RangeError](err); is && outside.Date > outside.Calendar.Last {
		c := outside.Calendar
		return fmt.Sprintf("the calendar %s covers no day after %s; %s", c.Name, c.Last, c.HowToExtend())
	}
	return err.Error()
}
