package schedule

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/store/text"
)

// listedClocks is the most times of day that are named one by one.
const listedClocks = 4

// Words says when the schedule comes: "weekdays at 08:00". It is plain if those words leave no doubt about its times.
func (s Schedule) Words() (words string, plain bool) {
	if s.fields == nil {
		return "every " + interval(s.every), true
	}
	days, plainDays := s.dayWords()
	clocks, plainClocks := s.clockWords()
	switch {
	case strings.HasPrefix(clocks, "at "):
		words = days + " " + clocks
	case days == everyDay:
		words = clocks
	default:
		words = days + ", " + clocks
	}
	return words, plainDays && plainClocks
}

// OnceADay reports whether the schedule has a single time of day, so that a date is enough to name one of its times.
func (s Schedule) OnceADay() bool { return s.fields != nil && s.timesADay() == 1 }

// Caution explains a schedule that probably does not do what was meant, or returns "".
func (s Schedule) Caution() string {
	if s.fields == nil || !s.eitherDay() {
		return ""
	}
	week, weekday, clock := 1, members(s.fields.Dow)[0], "0 8"
	for n := 1; n <= 5; n++ {
		if s.fields.Dom == daysOf(1<<n) {
			week = n
		}
	}
	if s.OnceADay() {
		clock = fmt.Sprint(members(s.fields.Minute)[0], members(s.fields.Hour)[0])
	}
	return fmt.Sprintf(`With both a day of the month and a weekday, it comes on either. For only the %s %s of each month, write "%s * * %d#%d".`,
		weekNames[week], time.Weekday(weekday), clock, weekday, week)
}

func interval(d time.Duration) string {
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{24 * time.Hour, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}, {time.Second, "second"}} {
		if d == unit.size {
			return unit.name
		}
		if d%unit.size == 0 {
			return text.Count(int(d/unit.size), unit.name)
		}
	}
	return d.String()
}

const everyDay = "every day"

var weekNames = []string{1: "first", "second", "third", "fourth", "fifth"}

func (s Schedule) dayWords() (words string, plain bool) {
	days, weekdays, months := members(s.fields.Dom), members(s.fields.Dow), members(s.fields.Month)
	ofMonths, inMonths := " of each month", ""
	if len(months) < 12 {
		names := runs(months, func(m int) string { return time.Month(m).String() })
		ofMonths, inMonths = " of "+names, " in "+names
	}
	anyDay, anyWeekday := len(days) == 31, len(weekdays) == 7
	switch {
	case s.weeks != 0:
		weeks := list(members(s.weeks), func(n int) string { return weekNames[n] })
		return "the " + weeks + " " + list(weekdays, func(d int) string { return time.Weekday(d).String() }) + ofMonths, false
	case anyDay && anyWeekday, s.eitherDay() && (anyDay || anyWeekday):
		return everyDay + inMonths, inMonths == ""
	case anyDay:
		return weekdayWords(weekdays) + inMonths, inMonths == ""
	case anyWeekday: // not every month has a 29th
		return "the " + runs(days, ordinal) + ofMonths, inMonths == "" && len(days) <= 2 && days[len(days)-1] <= 28
	}
	return "the " + runs(days, ordinal) + ofMonths + " and also all " + weekdayWords(weekdays) + inMonths, false
}

func weekdayWords(weekdays []int) string {
	switch {
	case slices.Equal(weekdays, []int{1, 2, 3, 4, 5}):
		return "weekdays"
	case weekdays[0] == 0: // a week starts on Monday
		weekdays = append(slices.Clone(weekdays[1:]), 0)
	}
	return list(weekdays, func(d int) string { return time.Weekday(d).String() + "s" })
}

func (s Schedule) clockWords() (words string, plain bool) {
	hours, minutes := members(s.fields.Hour), members(s.fields.Minute)
	var clocks []int
	for _, hour := range hours {
		for _, minute := range minutes {
			clocks = append(clocks, hour*60+minute)
		}
	}
	clock := func(c int) string { return fmt.Sprintf("%02d:%02d", c/60, c%60) }
	if len(clocks) <= listedClocks {
		return "at " + list(clocks, clock), true
	}
	first, last, step := clocks[0], clocks[len(clocks)-1], clocks[1]-clocks[0]
	for i, c := range clocks {
		if c != first+i*step {
			return s.unevenClockWords(), false
		}
	}
	words = "every " + interval(time.Duration(step)*time.Minute)
	switch {
	case step*len(clocks) != 24*60:
		return words + " from " + clock(first) + " to " + clock(last), true
	case first != 0:
		return words + " from " + clock(first), true
	}
	return words, true
}

func (s Schedule) unevenClockWords() string {
	words := "at minute " + runs(members(s.fields.Minute), strconv.Itoa)
	if hours := members(s.fields.Hour); len(hours) < 24 {
		return words + " of hour " + runs(hours, strconv.Itoa)
	}
	return words + " of every hour"
}

// members returns the values of a field, in order.
func members(field uint64) (values []int) {
	for value := range 63 {
		if field&(1<<value) != 0 {
			values = append(values, value)
		}
	}
	return values
}

// list writes "a, b and c".
func list[T any](values []T, name func(T) string) string {
	names := make([]string, len(values))
	for i, value := range values {
		names[i] = name(value)
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return names[0]
}

// runs is [list] with three or more neighbours written as "a to c".
func runs(values []int, name func(int) string) string {
	var parts []string
	for len(values) > 0 {
		n := 1
		for n < len(values) && values[n] == values[0]+n {
			n++
		}
		if n < 3 {
			parts, values = append(parts, name(values[0])), values[1:]
		} else {
			parts, values = append(parts, name(values[0])+" to "+name(values[n-1])), values[n:]
		}
	}
	return list(parts, func(part string) string { return part })
}

func ordinal(day int) string {
	ending := "th"
	if digit := day % 10; digit >= 1 && digit <= 3 && day/10 != 1 {
		ending = []string{1: "st", "nd", "rd"}[digit]
	}
	return strconv.Itoa(day) + ending
}
