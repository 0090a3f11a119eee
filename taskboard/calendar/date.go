package calendar

import (
	"strings"
	"time"

	"countersign/store/refusal"
	"countersign/store/text"
)

// A Date is a day in no particular zone. Dates can be compared with < and ==, and d+1 is the next day.
type Date int

const secondsPerDay = 24 * 60 * 60

// NewDate returns a date. As in [time.Date], a day beyond its month counts on into the next.
func NewDate(year int, month time.Month, day int) Date {
	return Date(time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / secondsPerDay)
}

// ParseDate reads "2027-12-24". What is wrong is a [refusal.Error].
func ParseDate(typed string) (Date, error) {
	t, err := time.Parse("2006-1-2", strings.TrimSpace(typed))
	if err != nil {
		return 0, refusal.Errorf("%q is not a date; write it as year-month-day, like 2027-12-24", text.Line(typed, 30))
	}
	return NewDate(t.Date()), nil
}

// UTC returns the start of the day in UTC, for formatting.
func (d Date) UTC() time.Time { return time.Unix(int64(d)*secondsPerDay, 0).UTC() }

// Weekday returns the day of the week.
func (d Date) Weekday() time.Weekday { return d.UTC().Weekday() }

// String writes what [ParseDate] reads.
func (d Date) String() string { return d.UTC().Format(time.DateOnly) }

// at returns when the zone's clocks show that time on the day.
func (d Date) at(clock text.Clock, zone *time.Location) time.Time {
	return text.FirstInstantAt(d.UTC().Add(time.Duration(clock)*time.Minute), zone)
}
