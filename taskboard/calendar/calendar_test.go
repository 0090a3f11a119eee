package calendar_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store/refusal"
	"countersign/taskboard/calendar"
)

func builtIn(t *testing.T, name string) *calendar.Calendar {
	c, found := calendar.BuiltIn(name)
	require.True(t, found, name)
	return c
}

func instant(t *testing.T, utc string) time.Time {
	at, err := time.Parse(time.DateTime, utc)
	require.NoError(t, err)
	return at
}

func TestNotableDays(t *testing.T) {
	for _, day := range []struct{ exchange, date, want string }{
		{"NYSE", "2026-03-06", "14:30-21:00"},
		{"NYSE", "2026-03-09", "13:30-20:00"}, // New York's summer time begins three weeks before Europe's
		{"XETR", "2026-03-09", "08:00-16:30"},
		{"XETR", "2026-03-30", "07:00-15:30"},
		{"LSE", "2026-10-26", "08:00-16:30"},
		{"NYSE", "2026-10-26", "13:30-20:00"},
		{"NYSE", "2026-03-07", "closed: "},
		{"NYSE", "2021-06-18", "13:30-20:00"},
		{"NYSE", "2022-06-20", "closed: Juneteenth"},
		{"NYSE", "2021-12-24", "closed: Christmas Day"},
		{"NYSE", "2021-12-31", "14:30-21:00"},
		{"NYSE", "2023-01-02", "closed: New Year's Day"},
		{"NYSE", "2025-01-09", "closed: Day of mourning for Jimmy Carter"},
		{"NYSE", "2025-07-03", "13:30-17:00 early"},
		{"NYSE", "2026-07-02", "13:30-20:00"},
		{"NYSE", "2026-07-03", "closed: Independence Day"},
		{"NYSE", "2026-11-26", "closed: Thanksgiving Day"},
		{"NYSE", "2026-11-27", "14:30-18:00 early"},
		{"NYSE", "2030-04-19", "closed: Good Friday"},
		{"XETR", "2021-05-24", "closed: Whit Monday"},
		{"XETR", "2022-06-06", "07:00-15:30"},
		{"XETR", "2025-10-03", "07:00-15:30"},
		{"XETR", "2023-12-29", "08:00-13:00 early"},
		{"XETR", "2026-12-31", "closed: New Year's Eve"},
		{"XETR", "2027-03-29", "closed: Easter Monday"},
		{"LSE", "2020-05-04", "07:00-15:30"},
		{"LSE", "2020-05-08", "closed: Early May bank holiday"},
		{"LSE", "2022-05-30", "07:00-15:30"},
		{"LSE", "2022-06-03", "closed: Platinum Jubilee"},
		{"LSE", "2022-12-23", "08:00-12:30 early"},
		{"LSE", "2022-12-26", "closed: Boxing Day"},
		{"LSE", "2022-12-27", "closed: Christmas Day"},
		{"LSE", "2027-12-28", "closed: Boxing Day"},
		{"LSE", "2028-01-03", "closed: New Year's Day"},
	} {
		date, err := calendar.ParseDate(day.date)
		require.NoError(t, err)
		s, err := builtIn(t, day.exchange).Session(date)
		require.NoError(t, err)
		got := s.Open.UTC().Format("15:04-") + s.Close.UTC().Format("15:04")
		if s.Closed() {
			got = "closed: " + s.Holiday
		}
		if s.Early {
			got += " early"
		}
		assert.Equal(t, day.want, got, "%s on %s, in UTC", day.exchange, day.date)
	}
}

func TestTheOpeningCountsAndTheCloseDoesNot(t *testing.T) {
	nyse := builtIn(t, "xnys")
	for at, want := range map[string]struct {
		open bool
		next string
	}{
		"2026-11-25 14:29:59": {false, "2026-11-25 14:30:00"},
		"2026-11-25 14:30:00": {true, "2026-11-27 14:30:00"},
		"2026-11-26 02:00:00": {false, "2026-11-27 14:30:00"},
		"2026-11-27 17:59:59": {true, "2026-11-30 14:30:00"},
		"2026-11-27 18:00:00": {false, "2026-11-30 14:30:00"},
	} {
		open, err := nyse.IsOpen(instant(t, at))
		require.NoError(t, err)
		assert.Equal(t, want.open, open, at)
		next, err := nyse.NextOpen(instant(t, at))
		require.NoError(t, err)
		assert.Equal(t, instant(t, want.next), next.UTC(), at)
	}
}

func TestNothingIsGuessedOutsideTheYears(t *testing.T) {
	lse := builtIn(t, "Xlon")
	var outside *calendar.RangeError
	_, err := lse.IsOpen(instant(t, "2019-12-31 10:00:00"))
	require.ErrorAs(t, err, &outside)
	assert.ErrorContains(t, err, "LSE starts on 2020-01-01")
	_, err = lse.NextOpen(instant(t, "2030-12-31 10:00:00"))
	require.ErrorAs(t, err, &outside)
	assert.ErrorContains(t, err, "LSE ends on 2030-12-31, so it cannot say whether 2031-01-01 is open; update Countersign")
	assert.True(t, refusal.Is(err))
	assert.Equal(t, instant(t, "2031-01-01 00:00:00"), lse.End().UTC())
}

func TestANameIsNeverAPath(t *testing.T) {
	for typed, want := range map[string]string{"xnys": "NYSE", "Xetra": "XETR", "Büro": "büro", "calendars/Holidays.TOML": "holidays"} {
		name, err := calendar.ParseName(typed)
		require.NoError(t, err)
		assert.Equal(t, want, name)
	}
	for _, typed := range []string{"", "..", "../countersign.toml", "/x.toml", "calendars/../countersign", `a\b`, "~/x", ".hidden", "a.ics", "a\nb"} {
		_, err := calendar.ParseName(typed)
		assert.ErrorContains(t, err, "is not the name of a calendar", typed)
	}
}
