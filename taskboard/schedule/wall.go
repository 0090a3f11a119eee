package schedule

import (
	"regexp"
	"strings"
	"time"

	"countersign/store/words"
)

// wallClock returns what t's clock shows, labelled as UTC, where no hour is odd.
func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// firstInstantAt returns when the zone's clocks first show the wall time, or jump past it.
func firstInstantAt(wall time.Time, zone *time.Location) time.Time {
	// No zone is a day away from UTC, so these see the offsets before and after any change.
	offsetOf := func(t time.Time) time.Duration { return wallClock(t.In(zone)).Sub(t) }
	byOld := wall.Add(-offsetOf(wall.Add(-24 * time.Hour))).In(zone)
	byNew := wall.Add(-offsetOf(wall.Add(24 * time.Hour))).In(zone)
	switch {
	case wallClock(byOld).Equal(wall):
		return byOld
	case wallClock(byNew).Equal(wall):
		return byNew
	}
	endOfGap, _ := byOld.ZoneBounds()
	return endOfGap
}

// A year outside these is a slip, and could pass for no time at all or overflow a count of nanoseconds.
const firstYear, lastYear = "1970", "2199"

var dateThenT = regexp.MustCompile(`^([\d-]+)T`)

// ParseTime reads a date and time such as "2027-01-05 09:00", in the zone unless it has
// an offset. Skipped and repeated times are treated as in a schedule.
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	plain := strings.ToUpper(strings.Join(strings.Fields(text), " "))
	plain = dateThenT.ReplaceAllString(plain, "$1 ")
	if year := plain[:min(4, len(plain))]; year < firstYear || year > lastYear {
		return time.Time{}, notATime(text)
	}
	for _, clock := range []string{"2006-1-2 15:04", "2006-1-2 15:04:05"} {
		if wall, err := time.Parse(clock, plain); err == nil {
			return firstInstantAt(wall, zone), nil
		}
		for _, offset := range []string{"Z07:00", " Z07:00", "Z0700", " Z0700", "Z07", " UTC"} {
			if at, err := time.Parse(clock+offset, plain); err == nil {
				return at.In(zone), nil
			}
		}
	}
	if wall, err := time.Parse("2006-1-2", plain); err == nil {
		return firstInstantAt(wall, zone), nil
	}
	return time.Time{}, notATime(text)
}

func notATime(text string) error {
	return words.Refuse("%q is not a time; write it like 2027-01-05 09:00 (24 hours, and first the year, from %s to %s)", words.Line(text, 60), firstYear, lastYear)
}
