package schedule

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"countersign/store/refusal"
	"countersign/store/text"
)

// A year outside this range is a typo. It could be mistaken for the zero time, or overflow a count of nanoseconds.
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

// ParseMoment is [ParseTime] that also reads what people say: "20m", "in 2 hours", "18:00", "tomorrow 9am" or
// "fri 16:30". Those are counted from now, in now's zone. It does not refuse a time that has passed.
func ParseMoment(content string, now time.Time) (time.Time, error) {
	words := strings.Fields(strings.ToLower(content))
	if wait, ok := parseWait(strings.TrimPrefix(strings.Join(words, " "), "in ")); ok {
		return now.Add(wait).Truncate(time.Second), nil
	}
	if at, ok := parseDayAndClock(words, now); ok {
		return at, nil
	}
	plain := strings.Replace(strings.TrimPrefix(strings.Join(words, " "), "on "), " at ", " ", 1)
	if at, err := ParseTime(strings.TrimPrefix(plain, "at "), now.Location()); err == nil {
		return at, nil
	}
	return time.Time{}, refusal.Errorf("%q is not a time; write it like 20m, 18:00, tomorrow 09:00, fri 16:30 or %s",
		text.Line(content, 60), now.AddDate(0, 0, 7).Format("2006-01-02")+" 09:00")
}

const longestWait = 3650 * 24 * time.Hour

var (
	amount = regexp.MustCompile(`^(\d+(?:\.\d+)?|an? ) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:rs?|ours?)?|d(?:ays?)?|w(?:eeks?)?) ?`)
	units  = map[byte]time.Duration{'s': time.Second, 'm': time.Minute, 'h': time.Hour, 'd': 24 * time.Hour, 'w': 7 * 24 * time.Hour}
)

// parseWait reads "1h 30m" or "2 days". The units must get smaller, so "20m 2 days" is not one wait.
func parseWait(content string) (wait time.Duration, ok bool) {
	for last := longestWait; content != ""; {
		match := amount.FindStringSubmatch(content)
		if match == nil {
			return 0, false
		}
		n, err := strconv.ParseFloat(match[1], 64)
		if err != nil { // "a" or "an"
			n = 1
		}
		unit := units[match[2][0]]
		if unit >= last || n*float64(unit) > float64(longestWait-wait) {
			return 0, false
		}
		wait, last, content = wait+time.Duration(n*float64(unit)), unit, content[len(match[0]):]
	}
	return wait, wait >= time.Second
}

// parseDayAndClock reads a time of day, with a day before or after it. Without a day, or with a weekday, it is the next such time.
func parseDayAndClock(words []string, now time.Time) (time.Time, bool) {
	if len(words) > 0 && words[0] == "on" {
		words = words[1:]
	}
	if len(words) == 0 {
		return time.Time{}, false
	}
	if clock, ok := ParseClock(strings.Join(words, " ")); ok {
		return clock.After(now), true
	}
	last := len(words) - 1
	for _, each := range [][2]string{
		{words[0], strings.Join(words[1:], " ")},
		{words[last], strings.TrimSuffix(strings.Join(words[:last], " "), " on")},
	} {
		if clock, ok := ParseClock(each[1]); ok {
			return onDay(each[0], clock, now)
		}
	}
	return time.Time{}, false
}

func onDay(day string, clock text.Clock, now time.Time) (time.Time, bool) {
	switch day {
	case "today":
		return clock.On(now, 0), true
	case "tomorrow":
		return clock.On(now, 1), true
	}
	for ahead := range 8 {
		name := strings.ToLower(((now.Weekday() + time.Weekday(ahead)) % 7).String())
		if at := clock.On(now, ahead); (day == name || day == name[:3]) && at.After(now) {
			return at, true
		}
	}
	return time.Time{}, false
}

// ParseClock reads a time of day alone, such as "09:00", "at 9:30" or "9pm".
func ParseClock(content string) (text.Clock, bool) {
	content = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(content)), "at ")
	for _, layout := range []string{"15:04", "3pm", "3 pm", "3:04pm", "3:04 pm"} {
		if at, err := time.Parse(layout, content); err == nil {
			return text.Clock(at.Hour()*60 + at.Minute()), true
		}
	}
	return 0, false
}

// justNow is how long ago a time can be and still count as now, as 09:00 does at 09:00:20.
const justNow = time.Minute

// CheckAhead refuses a time that has passed. It names today's date, as a model may be wrong about the year.
func CheckAhead(at, now time.Time, zone *time.Location) error {
	if at.IsZero() || now.Sub(at) <= justNow {
		return nil
	}
	return refusal.Errorf("%s has passed, as it is now %s; give a later time", text.Time(at, zone), text.Time(now, zone))
}

// Recurs reports whether a text is meant as a schedule, and not as a single time. It may still be a wrong one.
func Recurs(content string) bool {
	_, err := ParseMoment(content, time.Now().UTC())
	return err != nil && (strings.ContainsAny(content, "@*") || cronLike.MatchString(content))
}

var cronLike = regexp.MustCompile(`^\s*(?:\d[\d,/-]*\s+){2}\S+\s+\S+\s+\S`)
