package schedule_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store/refusal"
	"countersign/taskboard/schedule"
)

const (
	berlin, newYork, santiago = "Europe/Berlin", "America/New_York", "America/Santiago"
	lordHowe, apia            = "Australia/Lord_Howe", "Pacific/Apia"
	minutes                   = "2006-01-02T15:04Z07:00"
)

func parse(t *testing.T, text, zoneName string) (schedule.Schedule, *time.Location) {
	t.Helper()
	zone, err := time.LoadLocation(zoneName)
	require.NoError(t, err)
	s, err := schedule.Parse(text, zone)
	require.NoError(t, err)
	return s, zone
}

func instant(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse(minutes, text)
	require.NoError(t, err)
	return at
}

func TestNext(t *testing.T) {
	// Each series is a start, then the times that follow it.
	for _, c := range []struct{ name, text, zone, series string }{
		{"Berlin gap", "30 2 * * *", berlin, "2027-03-27T02:30+01:00 2027-03-28T03:00+02:00 2027-03-29T02:30+02:00"},
		{"Berlin repeat", "30 2 * * *", berlin, "2027-10-30T02:30+02:00 2027-10-31T02:30+02:00 2027-11-01T02:30+01:00"},
		{"from inside the repeat", "30 2 * * *", berlin, "2027-10-31T02:10+01:00 2027-11-01T02:30+01:00"},
		{"weekly in the gap", "0 2 * * 7", berlin, "2027-03-22T00:00Z 2027-03-28T03:00+02:00 2027-04-04T02:00+02:00"},
		{"New York gap", "30 2 * * *", newYork, "2027-03-13T02:30-05:00 2027-03-14T03:00-04:00 2027-03-15T02:30-04:00"},
		{"New York repeat", "30 1 * * *", newYork, "2027-11-06T01:30-04:00 2027-11-07T01:30-04:00 2027-11-08T01:30-05:00"},
		{"midnight gap", " @DAILY ", santiago, "2024-09-07T00:00-04:00 2024-09-08T01:00-03:00 2024-09-09T00:00-03:00"},
		{"half-hour gap", "15 2 * * *", lordHowe, "2027-10-02T02:15+10:30 2027-10-03T02:30+11:00 2027-10-04T02:15+11:00"},
		{"half-hour repeat", "45 1 * * *", lordHowe, "2027-04-03T01:45+11:00 2027-04-04T01:45+11:00 2027-04-05T01:45+10:30"},
		{"skipped day", "0 9 * * *", apia, "2011-12-29T09:00-10:00 2011-12-31T00:00+14:00 2011-12-31T09:00+14:00"},
		{"several in one gap", "*/20 2,3 * * *", berlin, "2027-03-28T00:00Z 2027-03-28T03:00+02:00 2027-03-28T03:20+02:00"},
		{"hourly gap", "30 * * * *", berlin, "2027-03-28T01:30+01:00 2027-03-28T03:30+02:00"},
		{"hourly repeat", "@hourly", berlin, "2027-10-31T01:00+02:00 2027-10-31T02:00+02:00 2027-10-31T02:00+01:00 2027-10-31T03:00+01:00"},
		{"hourly on a day without midnight", "0 * * * sun", santiago, "2024-09-05T00:00Z 2024-09-08T01:00-03:00 2024-09-08T02:00-03:00"},
		{"hourly past a skipped day", "0 * * * mon", apia, "2011-12-28T00:00Z 2012-01-02T00:00+14:00"},
		{"hourly past a leap year's end", "0 * 2 1 *", berlin, "2040-12-01T00:00Z 2041-01-02T00:00+01:00"},
		{"interval", "@every 1h 30m", berlin, "2027-03-28T01:00+01:00 2027-03-28T03:30+02:00"},
		{"days", "@every 1d", "UTC", "2027-01-01T01:00Z 2027-01-02T01:00Z"},
		{"February 29", "0 0 29 2 *", "UTC", "2089-01-01T00:00Z 2092-02-29T00:00Z 2096-02-29T00:00Z 2104-02-29T00:00Z"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, _ := parse(t, c.text, c.zone)
			series := strings.Fields(c.series)
			for i, want := range series[1:] {
				assert.Equal(t, want, s.Next(instant(t, series[i])).Format(minutes))
			}
		})
	}
}

func TestSundayIsAlsoSeven(t *testing.T) {
	for field, want := range map[string]string{
		"7": "0", "0,7": "0", "7-7": "0", "sun-sun": "0", "6,7": "06", "5-7": "056", "FRI-SUN": "056", "7-2": "012",
		"0-7": "0123456", "mon-sun": "0123456", "1-7/2": "0135", "2-7/2": "246", "*/7": "0",
	} {
		s, _ := parse(t, "0 9 * * "+field, "UTC")
		got, sunday := "", instant(t, "2027-01-03T00:00Z")
		for at := s.Next(sunday); at.Before(sunday.AddDate(0, 0, 7)); at = s.Next(at) {
			got += fmt.Sprint(int(at.Weekday()))
		}
		assert.Equal(t, want, got, field)
	}
}

func TestRefusals(t *testing.T) {
	for cause, texts := range map[string][]string{
		"is empty":          {"", " \t"},
		"names a zone":      {"TZ=", "CRON_TZ=UTC", "TZ=UTC\t0\t9\t*\t*\t*", " cron_tz=UTC 0 9 * * *"},
		"never comes":       {"0 0 30 2 *", "* * 31 4,6 *"},
		"too frequent":      {"@every 0s", "@every -5m", "@every 1ms", "@every 59s"},
		"needs an interval": {"@every", "@every day", "@every 5", "@every 1 30m", "@every 99999h", "@every " + strings.Repeat("x", 999)},
		"six fields":        {"* * * * * *"},
		"longer than":       {"*/90 * * * *", "0 */36 * * *"},
		"incomplete":        {", * * * *", "0 0 , * 1", "0 *-5 * * *"},
		"not a schedule":    {"@reboot", "daily", "* * * *", "60 * * * *", "*/0 * * * *", "0 0 L * *", "0 0 * * 8", "@" + strings.Repeat("x", 999)},
	} {
		for _, text := range texts {
			_, err := schedule.Parse(text, time.UTC)
			require.ErrorContains(t, err, cause, text)
			assert.True(t, refusal.Is(err), text)
			assert.Less(t, len(err.Error()), 400)
		}
	}
}

func TestLast(t *testing.T) {
	for _, c := range []struct{ text, due, now, want string }{
		{"* * * * *", "2017-01-01T00:00Z", "2027-01-01T12:34Z", "2027-01-01T12:34Z"},
		{"30 2 * * *", "2027-03-01T01:30Z", "2027-03-28T12:00Z", "2027-03-28T01:00Z"},
		{"30 2 * * *", "2027-10-01T00:30Z", "2027-10-31T01:45Z", "2027-10-31T00:30Z"},
		{"0 1 29 2 *", "2024-02-29T00:00Z", "2027-01-01T00:00Z", "2024-02-29T00:00Z"},
		{"@every 90m", "2027-01-01T00:00Z", "2027-01-01T04:00Z", "2027-01-01T03:00Z"},
	} {
		s, _ := parse(t, c.text, berlin)
		assert.Equal(t, c.want, s.Last(instant(t, c.due), instant(t, c.now)).UTC().Format(minutes), c.text)
	}
}

func TestParseTime(t *testing.T) {
	_, zone := parse(t, "@daily", berlin)
	for want, texts := range map[string][]string{
		"2027-01-05T09:00+01:00": {"2027-01-05 09:00", " 2027-1-5  9:00 ", "2027-1-5t09:00:00", "2027-01-05T08:00:00Z", "2027-01-05 08:00 utc", "2027-01-05 03:00 -0500"},
		"2027-01-05T00:00+01:00": {"2027-01-05"},
		"2027-03-28T03:00+02:00": {"2027-03-28 02:30"},
		"2027-10-31T02:30+02:00": {"2027-10-31 02:30"},
		"2027-10-31T02:30+01:00": {"2027-10-31 02:30+01:00"},
	} {
		for _, text := range texts {
			at, err := schedule.ParseTime(text, zone)
			require.NoError(t, err)
			assert.Equal(t, want, at.Format(minutes), text)
		}
	}
	for _, text := range []string{"", "09:00", "01/02/2027", "2027-02-29", "2027-01-05 9:00 PM", "2027-01-05 09:00 EST", "0001-01-01", "9999-01-01"} {
		_, err := schedule.ParseTime(text, zone)
		assert.ErrorContains(t, err, "is not a time", text)
	}
}

var zones = []string{berlin, newYork, santiago, lordHowe, "Asia/Kathmandu", "Africa/Casablanca", "Antarctica/Troll", "UTC"}

func TestDailyRunsOncePerLocalDay(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		text, name := fmt.Sprintf("%d %d * * *", random.IntN(60), (23+random.IntN(5))%24), zones[random.IntN(len(zones))]
		s, zone := parse(t, text, name)
		at := s.Next(time.Date(2024+random.IntN(20), 1, 1, 0, 0, 0, 0, zone))
		for range 370 {
			next := s.Next(at)
			tomorrow := time.Date(at.Year(), at.Month(), at.Day()+1, 0, 0, 0, 0, time.UTC)
			require.Equal(t, tomorrow.Format(time.DateOnly), next.Format(time.DateOnly), "%s in %s", text, name)
			at = next
		}
	}
}

func TestTimesIncreaseAndLastAgrees(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 300 {
		text, name := strings.Join([]string{pick("0", "*/20", "15,45"), pick("*", "0-3", "2", "*/2", "23"), "*", "*", pick("*", "7", "5-7")}, " "), pick(zones...)
		s, zone := parse(t, text, name)
		start := time.Date(2024+random.IntN(20), time.Month(1+random.IntN(12)), 1, 0, 0, 0, 0, zone)
		if _, change := start.ZoneBounds(); !change.IsZero() {
			start = change.Add(-3 * time.Hour)
		}
		first := s.Next(start)
		for at, i := first, 0; i < 20; i++ {
			next := s.Next(at)
			require.True(t, next.After(at), "%s in %s after %s", text, name, at)
			between := at.Add(time.Duration(random.Int64N(int64(next.Sub(at)))))
			require.WithinDuration(t, next, s.Next(between), 0, "%s in %s", text, name)
			require.WithinDuration(t, at, s.Last(first, between), 0, "%s in %s", text, name)
			at = next
		}
	}
}
