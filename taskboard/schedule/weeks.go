package schedule

import (
	"math/bits"
	"slices"
	"strings"

	"countersign/store/refusal"
)

// star is the cron library's bit for a field that was written as *. If the day of the month or the weekday
// has it, a day must match both. Otherwise either will do.
const star = 1 << 63

// cutWeeks takes the weeks out of a weekday field such as "1#1,1#3", which means the first and the third Monday.
func cutWeeks(content, days, weekdays string) (rest string, weeks uint64, err error) {
	if !strings.Contains(weekdays, "#") {
		return weekdays, 0, nil
	}
	if days != "*" && days != "?" {
		return "", 0, refusal.Errorf(`the schedule %q has both a day of the month and a weekday with #; put * for the day, as in "0 8 * * 1#1"`, content)
	}
	parts := slices.Compact(slices.Sorted(strings.SplitSeq(weekdays, ",")))
	var names []string
	for _, part := range parts {
		name, week, _ := strings.Cut(part, "#")
		if name == "" || strings.ContainsAny(name, "*?-/") || len(week) != 1 || week < "1" || week > "5" {
			return "", 0, refusal.Errorf("the schedule %q needs one weekday before each #, and 1 to 5 after it; 1#2 is the second Monday of the month", content)
		}
		names, weeks = append(names, name), weeks|1<<(week[0]-'0')
	}
	names = slices.Compact(names)
	if len(names)*bits.OnesCount64(weeks) != len(parts) {
		return "", 0, refusal.Errorf("the schedule %q gives its weekdays different weeks; make a schedule for each", content)
	}
	return strings.Join(names, ","), weeks, nil
}

// daysOf returns the days of the month on which a weekday is the nth, for each n among the weeks.
func daysOf(weeks uint64) (days uint64) {
	for day := 1; day <= 31; day++ {
		if weeks&(1<<((day+6)/7)) != 0 {
			days |= 1 << day
		}
	}
	return days
}
