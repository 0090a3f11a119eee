package schedule

import (
	"regexp"
	"strings"
	"time"

	"countersign/store/refusal"
	"countersign/store/text"
)

// A year outside these is a slip, and could pass for no time at all or overflow a count of nanoseconds.
const firstYear, lastYear = "1970", "2199"

var dateThenT = regexp.MustCompile(`^([\d-]+)T`)

// ParseTime reads a date and time such as "2027-01-05 09:00", in the zone unless it has
// an offset. Skipped and repeated times are treated as in a schedule.
func ParseTime(content string, zone *time.Location) (time.Time, error) {
	plain := strings.ToUpper(strings.Join(strings.Fields(content), " "))
	plain = dateThenT.ReplaceAllString(plain, "$1 ")
	if year := plain[:min(4, len(plain))]; year < firstYear || year > lastYear {
		return time.Time{}, notATime(content)
	}
	for _, clock := range []string{"2006-1-2 15:04", "2006-1-2 15:04:05"} {
		if wall, err := time.Parse(clock, plain); err == nil {
			return text.FirstInstantAt(wall, zone), nil
		}
		for _, offset := range []string{"Z07:00", " Z07:00", "Z0700", " Z0700", "Z07", " UTC"} {
			if at, err := time.Parse(clock+offset, plain); err == nil {
				return at.In(zone), nil
			}
		}
	}
	if wall, err := time.Parse("2006-1-2", plain); err == nil {
		return text.FirstInstantAt(wall, zone), nil
	}
	return time.Time{}, notATime(content)
}

func notATime(content string) error {
	return refusal.Errorf("%q is not a time; write it like 2027-01-05 09:00 (24 hours, and first the year, from %s to %s)", text.Line(content, 60), firstYear, lastYear)
}
