// Package schedule says when a recurring task is due.
//
// A schedule with fixed hours follows the wall clock of its zone: a time that the clocks
// skip is due at the first instant after the gap, and a time that they repeat is due
// once, the first time. A schedule for every hour follows real time.
//
// This package is not part of the promised API and may change.
package schedule

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"countersign/store/refusal"
	"countersign/store/text"
)

// shortest is the least time between two runs.
const shortest = time.Minute

const (
	everyHour = 1<<24 - 1
	// longestSearch bounds the steps of one search. A repeated day has 1,440 minutes.
	longestSearch = 3000
	example       = `write five fields (minute hour day month weekday) such as "30 2 * * *", or @hourly, @daily, @weekly, @monthly or @every 90m`
)

// A Schedule is a series of times.
type Schedule struct {
	fields *cron.SpecSchedule // in wall time labelled as UTC; nil for an interval
	every  time.Duration
	zone   *time.Location
	// weeks has bit n set if the weekdays count only as the nth of their month.
	weeks uint64
}

// Parse reads a cron expression or a descriptor. What is wrong is a [refusal.Error].
func Parse(content string, zone *time.Location) (Schedule, error) {
	fields := strings.Fields(strings.ToLower(content))
	content = text.Line(content, 80)
	var weeks uint64
	switch {
	case len(fields) == 0:
		return Schedule{}, refusal.Errorf("the schedule is empty; %s", example)
	case strings.Contains(fields[0], "tz="):
		return Schedule{}, refusal.Errorf("the schedule %q names a zone; give that as timezone instead", content)
	case fields[0] == "@every":
		return parseInterval(content, strings.Join(fields[1:], " "), zone)
	case len(fields) == 6:
		return Schedule{}, refusal.Errorf("the schedule %q has six fields, but there is none for seconds, as a task runs at most once a minute; %s", content, example)
	case len(fields) == 5:
		if err := checkFields(content, fields); err != nil {
			return Schedule{}, err
		}
		var err error
		if fields[4], weeks, err = cutWeeks(content, fields[2], fields[4]); err != nil {
			return Schedule{}, err
		}
		fields[4] = sundayAsZero(fields[4])
	}
	parsed, err := cron.ParseStandard(strings.Join(fields, " "))
	spec, isSpec := parsed.(*cron.SpecSchedule)
	if !isSpec {
		return Schedule{}, refusal.Errorf("%q is not a schedule (%s); %s", content, text.Line(fmt.Sprint(err), 80), example)
	}
	spec.Location = time.UTC
	if weeks != 0 {
		spec.Dom = daysOf(weeks) | star
	}
	if spec.Next(time.Date(2023, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return Schedule{}, refusal.Errorf("the schedule %q never comes; check its day and month", content)
	}
	return Schedule{fields: spec, zone: zone, weeks: weeks}, nil
}

// splitNumber finds "1 30m", which is not 130m.
var splitNumber = regexp.MustCompile(`[\d.] [\d.]`)

func parseInterval(content, interval string, zone *time.Location) (Schedule, error) {
	every, err := text.ParseDuration(interval)
	short, notDuration := time.ParseDuration(interval)
	switch {
	case err == nil && every < shortest, notDuration == nil && short < shortest:
		return Schedule{}, refusal.Errorf("the schedule %q is too frequent; a task runs at most once a minute", content)
	case err != nil, splitNumber.MatchString(interval):
		return Schedule{}, refusal.Errorf("the schedule %q needs an interval from 1m to 3650d; write it like @every 90m, @every 2h or @every 7d", content)
	}
	return Schedule{every: every, zone: zone}, nil
}

// checkFields refuses what the cron library would silently misread. It takes an empty list for
// never, *-5 for *, and a step that is longer than its field for once per hour or day.
func checkFields(text string, fields []string) error {
	for i, size := range []int{60, 24, 31, 12, 7} {
		for part := range strings.SplitSeq(fields[i], ",") {
			if part == "" || strings.HasPrefix(part, "*-") || strings.HasPrefix(part, "?-") {
				return refusal.Errorf("the schedule %q has an incomplete list or range; write them like 1,15 and 1-5, without spaces", text)
			}
			_, step, _ := strings.Cut(part, "/")
			if n, err := strconv.Atoi(step); err == nil && n > size {
				return refusal.Errorf("the step /%d in the schedule %q is longer than its field; for such an interval write it like @every 90m", n, text)
			}
		}
	}
	return nil
}

var untilSunday = regexp.MustCompile(`^(\w+)-(?:7|sun)(?:/([1-7]))?$`)

// sundayAsZero rewrites a weekday field that counts Sunday as 7, as crontabs may.
func sundayAsZero(field string) string {
	days := map[string]int{"0": 0, "sun": 0, "7": 7}
	for i, name := range []string{"mon", "tue", "wed", "thu", "fri", "sat"} {
		days[name], days[strconv.Itoa(i+1)] = i+1, i+1
	}
	var parts []string
	for part := range strings.SplitSeq(field, ",") {
		if part == "7" || strings.HasPrefix(part, "7-") && part != "7-7" {
			part = "0" + part[1:]
		}
		match := untilSunday.FindStringSubmatch(part)
		if match == nil {
			parts = append(parts, part)
			continue
		}
		from, known := days[match[1]]
		if !known || from == 0 && strings.Contains(part, "-sun") {
			parts = append(parts, part)
			continue
		}
		step, _ := strconv.Atoi(match[2]) // none reads as 0
		for day := from; day <= 7; day += max(step, 1) {
			parts = append(parts, strconv.Itoa(day%7))
		}
	}
	return strings.Join(parts, ",")
}

// IsInterval reports whether each time counts from the one before, as with @every.
func (s Schedule) IsInterval() bool { return s.fields == nil }

// Next returns the first time after the given one, in the schedule's zone, or zero if
// there is none within nine years.
func (s Schedule) Next(after time.Time) time.Time {
	if s.fields == nil {
		return after.Add(s.every).In(s.zone)
	}
	if s.fields.Hour&everyHour == everyHour {
		return s.nextInRealTime(after)
	}
	wall := text.WallClock(after.In(s.zone))
	for range longestSearch {
		if wall = s.nextWall(wall); wall.IsZero() {
			break
		}
		if at := text.FirstInstantAt(wall, s.zone); at.After(after) {
			return at
		}
	}
	return time.Time{}
}

// nextWall searches beyond the cron library's five years, because after 2096 the next February 29 is eight years away.
func (s Schedule) nextWall(after time.Time) time.Time {
	if wall := s.fields.Next(after); !wall.IsZero() {
		return wall
	}
	return s.fields.Next(after.AddDate(4, 0, 0))
}

// nextInRealTime searches each period with a constant offset from UTC in turn. If it were given
// the zone, the cron library would step from midnight to midnight, and some days have no midnight.
func (s Schedule) nextInRealTime(after time.Time) time.Time {
	period := after.In(s.zone)
	for range longestSearch {
		_, seconds := period.Zone()
		offset := time.Duration(seconds) * time.Second
		wall := s.nextWall(after.UTC().Add(offset))
		if wall.IsZero() {
			break
		}
		_, end := period.ZoneBounds()
		if !end.IsZero() && !end.After(period) {
			// ZoneBounds ends a leap year a day early.
			end = end.Add(24 * time.Hour)
		}
		if at := wall.Add(-offset); end.IsZero() || at.Before(end) {
			return at.In(s.zone)
		}
		period, after = end, end.Add(-time.Second)
	}
	return time.Time{}
}

// Last returns the schedule's latest time that is not after now. Due must be one of its past times.
func (s Schedule) Last(due, now time.Time) time.Time {
	if s.fields == nil {
		return due.Add(now.Sub(due).Truncate(s.every))
	}
	// Widening the search from now backwards keeps it short after a long downtime.
	for span := time.Hour; ; span *= 8 {
		from, last := now.Add(-span), due
		if !from.After(due) {
			from = due
		}
		for at := s.Next(from); !at.IsZero() && !at.After(now); at = s.Next(at) {
			last = at
		}
		if !last.Equal(due) || from.Equal(due) {
			return last
		}
	}
}
