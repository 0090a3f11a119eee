package calendars_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"countersign/engine/calendars"
	"countersign/store/health"
	"countersign/store/refusal"
	"countersign/taskboard"
	"countersign/taskboard/calendar"
)

const (
	head   = "timezone = \"Europe/Berlin\"\nuntil = 2027-12-31\n"
	office = head + "weekdays = \"mon-fri\"\nhours = \"09:00-17:00\"\n[closed]\n2027-03-26 = \"Karfreitag\"\n[early_close]\n2027-12-23 = \"12:00\"\n"
)

// folderWith takes pairs of a file's name and its content.
func folderWith(t *testing.T, pairs ...string) calendars.Folder {
	folder := calendars.In(t.TempDir())
	require.NoError(t, os.Mkdir(string(folder), 0o700))
	for i := 0; i < len(pairs); i += 2 {
		require.NoError(t, os.WriteFile(filepath.Join(string(folder), pairs[i]), []byte(pairs[i+1]), 0o600))
	}
	return folder
}

func describe(t *testing.T, c *calendar.Calendar, date string) string {
	day, err := calendar.ParseDate(date)
	require.NoError(t, err)
	s, err := c.Session(day)
	require.NoError(t, err)
	if s.Closed() {
		return "closed " + s.Holiday
	}
	return s.Open.Format("15:04 ") + s.Close.Sub(s.Open).String()
}

func TestAFileAsPeopleSaveAndTypeIt(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(office)
	require.NoError(t, err)
	for name, content := range map[string]string{
		"clean": office, "UTF-16": wide, "Windows": "\ufeff" + strings.ReplaceAll(office, "\n", "\r\n"),
		"typed": strings.NewReplacer("until = 2027-12-31", `Until = "2027-12-31"`, `"mon-fri"`, `["Monday - Wed", "thu, Fri"]`,
			"09:00-17:00", "9:00 – 17:00", "2027-03-26", `"2027-3-26"`, "[closed]", "[Closed]", "Europe/Berlin", "europe/berlin").Replace(office),
	} {
		c, err := folderWith(t, "Office.TOML", content).Find("calendars/office.toml")
		require.NoError(t, err, name)
		for date, want := range map[string]string{
			"2027-03-22": "09:00 8h0m0s", "2027-03-26": "closed Karfreitag", "2027-03-27": "closed ", "2027-12-23": "09:00 3h0m0s", "2027-12-31": "09:00 8h0m0s",
		} {
			assert.Equal(t, want, describe(t, c, date), "%s on %s", name, date)
		}
		_, err = c.Session(calendar.NewDate(2028, time.January, 1))
		assert.ErrorAs(t, err, new(*calendar.RangeError))
	}
}

func TestWithoutHoursTheWholeDayIsOpen(t *testing.T) {
	c, err := folderWith(t, "shop.toml", head+`weekdays = "sat-mon"`).Find("shop")
	require.NoError(t, err)
	assert.Equal(t, "00:00 23h0m0s", describe(t, c, "2027-03-28"), "summer time begins")
	assert.Equal(t, "00:00 24h0m0s", describe(t, c, "2027-03-29"))
	assert.Equal(t, "closed ", describe(t, c, "2027-03-30"))
	assert.Equal(t, "Mon, Sat, Sun", c.WeekdayWords())

	for _, hours := range []string{"00:00-24:00", "0:00 – 24:00"} {
		c, err := folderWith(t, "shop.toml", head+"hours = '"+hours+"'").Find("shop")
		require.NoError(t, err)
		assert.Equal(t, "00:00 24h0m0s", describe(t, c, "2027-03-29"))
	}
}

func TestAMistakeNamesItsLineAndTheWayOut(t *testing.T) {
	for content, want := range map[string]string{
		"":                 "x.toml: timezone is missing; add a line such as",
		`timezone = "UTC"`: "x.toml: until is missing; add the last day",
		"timezone = 'Berlin'\nuntil = 2027-12-31":                                `x.toml:1: timezone: "Berlin" is not a time zone`,
		"timezone = 'UTC'\nuntil = 2027":                                         "x.toml:2: until: this must be a date",
		"timezone = 'UTC'\nuntil = 9999-12-31":                                   "x.toml:2: until is after the year 2199",
		head + "weekdays = 'mo-fx'":                                              `x.toml:3: weekdays: "mo-fx" is not a list of days`,
		head + "weekdays = []":                                                   "x.toml:3: weekdays:",
		head + "hours = '22:00-06:00'":                                           "x.toml:3: hours must end on the day that they start",
		head + "hours = '9-17'":                                                  `x.toml:3: hours: "9-17" is not a stretch of the day; write it like 09:00-17:00`,
		head + "closd = 1":                                                       "x.toml:3: closd is not a setting; did you mean",
		head + "closed = ['2027-01-01']":                                         "x.toml:3: closed must be a table; write [closed]",
		head + "[closed]\n01-02-2027 = 'a'":                                      "x.toml:4: closed.01-02-2027 is not a date; write it as year-month-day",
		head + "[closed]\n24.12.2027 = 'a'":                                      "x.toml:4: closed.24 is not a date; write it as year-month-day",
		head + "[closed]\n2027-01-02":                                            "x.toml:4: this line is not valid TOML",
		head + "[closed]\n2027-01-02 = 'a'\n2027-1-2 = 'b'":                      "x.toml:5: closed.2027-1-2 is given twice",
		head + "[closed]\nhours = '09:00-17:00'":                                 "x.toml:4: closed.hours is not a date",
		head + "hours = '09:00-17:00'\n[early_close]\n2027-01-04 = '18:00'":      "x.toml:5: early_close.2027-01-04: an early close must be within the usual hours",
		head + "[closed]\n2027-01-04 = 'a'\n[early_close]\n2027-01-04 = '12:00'": "x.toml:6: early_close.2027-01-04: this day is under [closed] too",
		head + strings.Repeat("#\n", 256<<10):                                    "x.toml: this must be a regular file of at most 256 KiB",
	} {
		_, err := folderWith(t, "x.toml", content).Find("x")
		assert.ErrorContains(t, err, want)
		assert.True(t, refusal.Is(err), want)
	}
}

func TestANameSaysNothingAboutOtherFiles(t *testing.T) {
	folder := folderWith(t, "office.toml", office, "notes.txt", "private")
	home := filepath.Dir(string(folder))
	names := []string{"../countersign", "../countersign.toml", filepath.Join(home, "countersign.toml"), "calendars/../countersign.toml", "countersign.toml"}
	answers := func() (all []string) {
		for _, name := range names {
			_, err := folder.Find(name)
			require.Error(t, err, name)
			all = append(all, err.Error())
		}
		return all
	}
	without := answers()
	require.NoError(t, os.WriteFile(filepath.Join(home, "countersign.toml"), []byte(office), 0o600))
	assert.Equal(t, without, answers())
	assert.Equal(t, []string{"NYSE", "XETR", "LSE", "office"}, folder.Names())
}

func TestChecks(t *testing.T) {
	folder := folderWith(t, "office.toml", office, "broken.toml", "until =", "nyse.toml", office, "days.toml.txt", office, "README.md", "")
	tasks := []taskboard.Task{{ID: "a", Spec: taskboard.Spec{OnlyWhenOpen: "office"}}, {ID: "b", Spec: taskboard.Spec{OnlyOnOpenDays: "LSE"}}}
	on := func(year int, month time.Month, day int) map[string]health.Status {
		statuses := map[string]health.Status{}
		for _, r := range folder.Checks(tasks, time.Date(year, month, day, 12, 0, 0, 0, time.UTC)) {
			statuses[r.Check] = r.Status
		}
		return statuses
	}
	assert.Equal(t, map[string]health.Status{
		"calendar:office": health.OK, "calendar:LSE": health.OK, "calendar:broken": health.Fail, "calendars": health.Warn,
	}, on(2027, time.October, 30))
	assert.Equal(t, health.Warn, on(2027, time.November, 3)["calendar:office"])
	assert.Equal(t, health.Fail, on(2028, time.January, 1)["calendar:office"])
	assert.Equal(t, health.Warn, on(2030, time.December, 1)["calendar:LSE"])
	tasks[0].PausedBy = taskboard.ByCalendar
	assert.Equal(t, health.Fail, on(2027, time.March, 1)["calendar:office"])
	assert.Empty(t, calendars.In(t.TempDir()).Checks(nil, time.Now()))
}
