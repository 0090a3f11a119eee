package calendars

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"countersign/engine/settings"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard/calendar"
)

const (
	maxFileBytes = 256 << 10
	// lastYear bounds every search through a calendar's days.
	lastYear          = 2199
	holidayNameLength = 100
)

// A file is a calendar as it is written.
type file struct {
	Timezone string                `toml:"timezone"`
	Until    date                  `toml:"until"`
	Weekdays []string              `toml:"weekdays"`
	Hours    hours                 `toml:"hours"`
	Closed   map[string]any        `toml:"closed"`
	Early    map[string]text.Clock `toml:"early_close"`
}

// A date may be written with or without quotes.
type date struct{ calendar.Date }

func (d *date) UnmarshalSetting(value any) (err error) {
	switch value.(type) {
	case string, toml.LocalDate:
		d.Date, err = calendar.ParseDate(fmt.Sprint(value))
		return err
	}
	return errors.New("this must be a date without a time, such as 2027-12-31")
}

// hours has an error of its own, as the example in that of [text.Hours] passes midnight.
type hours text.Hours

var wholeDay = text.Pattern(`^\s*0?0:00\s*[-–]\s*24:00\s*$`)

func (h *hours) UnmarshalText(typed []byte) error {
	if wholeDay().Match(typed) { // that is the zero value
		return nil
	}
	if (*text.Hours)(h).UnmarshalText([]byte(strings.Replace(string(typed), "24:00", "00:00", 1))) != nil {
		return fmt.Errorf("%q is not a stretch of the day; write it like 09:00-17:00, or remove the line for whole days", text.Line(string(typed), 30))
	}
	return nil
}

func read(path, name string) (*calendar.Calendar, error) {
	content, err := text.ReadFile(path, maxFileBytes)
	if unreadable, is := errors.AsType[*fs.PathError](err); is {
		return nil, refusal.Errorf("%s: the file cannot be read (%v); check its permissions and, if it is a link, its target", path, unreadable.Err)
	}
	if err != nil {
		return nil, refusal.Error(err.Error())
	}
	c := &calendar.Calendar{Name: name, Path: path}
	if err := parse(c, content); err != nil {
		// The first mistake is enough for a message in chat, and a file may have one in every line.
		first, _, _ := strings.Cut(err.Error(), "\n")
		return nil, refusal.Error(first)
	}
	return c, nil
}

func parse(c *calendar.Calendar, content string) error {
	table, err := settings.Parse(c.Path, []byte(content))
	if err != nil {
		return err
	}
	f := file{Weekdays: []string{"mon-fri"}}
	if err := table.Decode(&f); err != nil {
		return err
	}
	for _, set := range []func(*calendar.Calendar, settings.Table) error{f.setDays, f.setHours, f.setHolidays, f.setEarlyCloses} {
		if err := set(c, table); err != nil {
			return err
		}
	}
	return nil
}

func (f *file) setDays(c *calendar.Calendar, table settings.Table) (err error) {
	switch {
	case !table.Has("timezone"):
		return table.Errorf("timezone", `is missing; add a line such as timezone = "Europe/Berlin" at the top`)
	case !table.Has("until"):
		return table.Errorf("until", "is missing; add the last day whose holidays the file has at the top, such as until = %d-12-31", time.Now().Year())
	case f.Until.UTC().Year() > lastYear:
		return table.Errorf("until", "is after the year %d; give the last day whose holidays the file has", lastYear)
	}
	c.Last = f.Until.Date
	if c.Zone, err = text.Zone(f.Timezone); err != nil {
		return table.Blame("timezone", err)
	}
	c.Weekdays, err = parseWeekdays(strings.Join(f.Weekdays, ","))
	return table.Blame("weekdays", err)
}

func (f *file) setHours(c *calendar.Calendar, table settings.Table) error {
	c.Opens, c.Closes = f.Hours.From, cmp.Or(f.Hours.Until, calendar.EndOfDay)
	if c.Closes < c.Opens {
		return table.Errorf("hours", `must end on the day that they start, like "09:00-17:00"; for whole days, remove the line`)
	}
	return nil
}

func (f *file) setHolidays(c *calendar.Calendar, table settings.Table) (err error) {
	c.Holidays, err = byDate(table, "closed", f.Closed, func(_ calendar.Date, value any) (string, error) {
		name, isText := value.(string)
		if !isText {
			return "", errors.New(`this must be the day's name in quotes, such as "New Year's Day"`)
		}
		return cmp.Or(text.Line(name, holidayNameLength), "Holiday"), nil
	})
	return err
}

func (f *file) setEarlyCloses(c *calendar.Calendar, table settings.Table) (err error) {
	c.EarlyCloses, err = byDate(table, "early_close", f.Early, func(day calendar.Date, closes text.Clock) (text.Clock, error) {
		switch {
		case c.Holidays[day] != "":
			return 0, errors.New("this day is under [closed] too; keep one")
		case closes <= c.Opens || closes >= c.Closes:
			return 0, errors.New("an early close must be within the usual hours; correct the time, or move the day to [closed]")
		}
		return closes, nil
	})
	return err
}

// byDate reads a table whose keys are dates.
func byDate[W, V any](table settings.Table, name string, written map[string]W, check func(calendar.Date, W) (V, error)) (map[calendar.Date]V, error) {
	days := map[calendar.Date]V{}
	for _, key := range slices.Sorted(maps.Keys(written)) {
		day, err := calendar.ParseDate(key)
		if err != nil {
			return nil, table.Errorf(name+"."+key, "is not a date; write it as year-month-day, like 2027-12-24, and put settings above the first [table]")
		}
		if _, twice := days[day]; twice {
			return nil, table.Errorf(name+"."+key, "is given twice; keep one")
		}
		if days[day], err = check(day, written[key]); err != nil {
			return nil, table.Blame(name+"."+key, err)
		}
	}
	return days, nil
}

var aroundDash = text.Pattern(`\s*[-–]\s*`)

// parseWeekdays reads days and ranges of days, such as "mon-wed, fri". A range may pass the weekend.
func parseWeekdays(typed string) (open [7]bool, err error) {
	wrong := refusal.Errorf(`%q is not a list of days; write it like "mon-fri" or "mon, wed, sat"`, text.Line(typed, 60))
	parts := strings.Fields(strings.ReplaceAll(aroundDash().ReplaceAllString(strings.ToLower(typed), "-"), ",", " "))
	if len(parts) == 0 {
		return open, wrong
	}
	for _, part := range parts {
		ends := strings.SplitN(part, "-", 2)
		from, to := weekday(ends[0]), weekday(ends[len(ends)-1])
		if from < 0 || to < 0 {
			return open, wrong
		}
		for offset := range (to-from+7)%7 + 1 {
			open[(from+offset)%7] = true
		}
	}
	return open, nil
}

// weekday returns the day whose English name starts with the word, or -1.
func weekday(word string) time.Weekday {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if len(word) >= 2 && strings.HasPrefix(strings.ToLower(day.String()), word) {
			return day
		}
	}
	return -1
}
