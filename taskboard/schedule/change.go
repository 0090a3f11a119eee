package schedule

import (
	"fmt"
	"math/bits"
	"strings"
	"time"

	"countersign/store/text"
)

// cycleDays is 28 years, in which each date falls on each weekday equally often.
const cycleDays = 28*365 + 7

// MoreOftenThan reports whether s has more times than the other, in the long run.
func (s Schedule) MoreOftenThan(other Schedule) bool { return s.timesInCycle() > other.timesInCycle() }

func (s Schedule) timesInCycle() int {
	if s.fields == nil {
		return int(cycleDays * 24 * time.Hour / s.every)
	}
	var days int
	for i := range cycleDays {
		date := time.Date(2001, 1, 1+i, 0, 0, 0, 0, time.UTC)
		byDay, byWeekday := s.fields.Dom&(1<<date.Day()) != 0, s.fields.Dow&(1<<date.Weekday()) != 0
		if s.fields.Month&(1<<date.Month()) != 0 && (byDay && byWeekday || s.eitherDay() && (byDay || byWeekday)) {
			days++
		}
	}
	return days * s.timesADay()
}

func (s Schedule) timesADay() int {
	return bits.OnesCount64(s.fields.Hour&^star) * bits.OnesCount64(s.fields.Minute&^star)
}

// eitherDay reports whether s comes on its days of the month, and on its weekdays too.
func (s Schedule) eitherDay() bool { return (s.fields.Dom|s.fields.Dow)&star == 0 }

var daysOfDescriptor = map[string]string{
	"@daily": "* * *", "@midnight": "* * *", "@weekly": "* * 0", "@monthly": "1 * *", "@yearly": "1 1 *", "@annually": "1 1 *",
}

// AtClock returns an expression for the same days at another time of day. It reports false
// unless the expression has exactly one time of day.
func AtClock(expression string, clock text.Clock) (string, bool) {
	s, err := Parse(expression, time.UTC)
	if err != nil || s.fields == nil || s.timesADay() != 1 {
		return "", false
	}
	fields := strings.Fields(strings.ToLower(expression))
	days := daysOfDescriptor[fields[0]]
	if days == "" {
		days = strings.Join(fields[2:], " ")
	}
	return fmt.Sprintf("%d %d %s", clock%60, clock/60, days), true
}
