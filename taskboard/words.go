package taskboard

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard/schedule"
)

// furtherTimes is how many times are named after the next one, where a schedule's words could mislead.
const furtherTimes = 3

// When says in words when a timed task comes: "weekdays at 08:00, first on Wed 30 Dec". The task need not be stored yet,
// but one with a calendar must have its DueAt.
// Its zone is named unless it is that of all who may read this.
func (t Task) When(now time.Time, readers ...*time.Location) string {
	zone, inZone := t.Location(), ""
	if t.Timezone == "" && len(readers) > 0 { // a task file's single time
		zone = readers[0]
	}
	if slices.ContainsFunc(readers, func(z *time.Location) bool { return z.String() != zone.String() }) {
		inZone = " (" + zone.String() + ")"
	}
	now = now.In(zone)
	var words string
	switch timetable, err := t.Timetable(); {
	case t.Schedule != "" && err != nil:
		words = t.Schedule + inZone
	case t.Schedule != "":
		times, plain := timetable.Words()
		words = times + inZone + t.calendarWords() + t.nextTimes(timetable, plain, now)
	case t.At.IsZero():
		words = "once"
	default:
		words = "on " + date(t.At, now, true) + inZone + t.calendarWords()
		if wait := t.At.Sub(now); wait > 0 && wait < 24*time.Hour && !t.Status.Ended() && t.Status != Blocked {
			words += ", in " + text.Duration(max(wait.Round(time.Minute), min(wait, time.Minute)))
		}
	}
	if t.PausedBy == ByCalendar {
		return words + ", paused until its calendar is mended"
	}
	if t.Paused() {
		return words + ", paused"
	}
	if t.Status == Blocked {
		return words + ", " + t.Standing()
	}
	return words
}

func (t *Task) nextTimes(timetable schedule.Schedule, plain bool, now time.Time) string {
	next, lead := t.DueAt, ", next on "
	switch {
	case t.ID == "" && t.Calendar() != "":
		lead = ", first on "
	case t.ID == "":
		next, lead = timetable.Next(now), ", first on "
	case t.Status == Todo && next.IsZero():
		return ", due now"
	case now.Sub(t.CreatedAt) < time.Second:
		lead = ", first on "
	}
	if next.IsZero() {
		return ""
	}
	words := lead + date(next, now, !timetable.OnceADay())
	var further []string
	for !plain && t.Calendar() == "" && len(further) < furtherTimes {
		if next = timetable.Next(next); next.IsZero() {
			break
		}
		further = append(further, date(next, now, !timetable.OnceADay()))
	}
	if len(further) > 0 {
		words += " (then " + strings.Join(further, ", ") + ")"
	}
	return words
}

// date writes a day in now's zone, with the year only if it is over half a year away.
func date(at, now time.Time, withClock bool) string {
	layout := "Mon 2 Jan"
	if at.Sub(now).Abs() > 183*24*time.Hour {
		layout += " 2006"
	}
	if withClock {
		layout += " at 15:04"
	}
	return at.In(now.Location()).Format(layout)
}

// Caution explains a schedule that probably does not do what was meant, or returns "".
func (s Spec) Caution() string {
	timetable, err := s.Timetable()
	if err != nil {
		return ""
	}
	return cmp.Or(timetable.Caution(), s.seasonCaution(timetable, time.Now()))
}

// Where says where the task's result goes, to someone who reads that at an address: "reports to #ops".
func (s *Spec) Where(q store.Querier, reader relay.Address) (string, error) {
	verb, to := "reports", s.ReportTo
	if s.Remind {
		verb = "comes"
	}
	switch {
	case to.IsZero():
		return verb + " to the operators", nil
	case to.Place.Direct && to == reader:
		return verb + " here", nil
	case to.Channel == "" || to.Place.Direct:
		return verb + " to @" + to.Person, nil
	}
	room, err := relay.RoomName(q, to)
	if to.Place.Thread != "" {
		room = "a thread in " + room
	}
	return verb + " to " + room, err
}
