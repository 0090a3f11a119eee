package schedule_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store/refusal"
	"countersign/taskboard/schedule"
)

func inUTC(t *testing.T, expression string) schedule.Schedule {
	s, err := schedule.Parse(expression, time.UTC)
	require.NoError(t, err, expression)
	return s
}

func TestSchedulesInWords(t *testing.T) {
	for plain, cases := range map[bool]map[string]string{
		true: {
			"0 8 * * 1-5":       "weekdays at 08:00",
			"@daily":            "every day at 00:00",
			"@hourly":           "every hour",
			"5 * * * *":         "every hour from 00:05",
			"* * * * *":         "every minute",
			"*/15 9-17 * * 1-5": "weekdays, every 15 minutes from 09:00 to 17:45",
			"0 */4 * * *":       "every 4 hours",
			"30 8,17 * * 6,7":   "Saturdays and Sundays at 08:30 and 17:30",
			"0 9 1,22 * *":      "the 1st and 22nd of each month at 09:00",
			"0 9 1-31 * 1":      "every day at 09:00",
			"@every 90m":        "every 90 minutes",
			"@every 7d":         "every 7 days",
		},
		false: {
			"0 8 1-7 * 1":        "the 1st to 7th of each month and also all Mondays at 08:00",
			"0 8 * * 1#1":        "the first Monday of each month at 08:00",
			"0 8 * 3 7#2,7#4":    "the second and fourth Sunday of March at 08:00",
			"0 9 31 * *":         "the 31st of each month at 09:00",
			"0 9 11-13 1,7 *":    "the 11th to 13th of January and July at 09:00",
			"0 9 * 6-8 mon":      "Mondays in June to August at 09:00",
			"*/25 * * * *":       "every day at minute 0, 25 and 50 of every hour",
			"0 1,2,3,9,20 * * *": "every day at minute 0 of hour 1 to 3, 9 and 20",
		},
	} {
		for expression, want := range cases {
			words, isPlain := inUTC(t, expression).Words()
			assert.Equal(t, want, words)
			assert.Equal(t, plain, isPlain, expression)
		}
	}
}

func TestCautionNamesTheWayToSayIt(t *testing.T) {
	assert.Contains(t, inUTC(t, "30 7 15-21 * fri").Caution(), `third Friday of each month, write "30 7 * * 5#3"`)
	for _, fine := range []string{"0 8 1-7 * *", "0 8 * * 1#1", "0 8 * * 1", "@every 1h"} {
		assert.Empty(t, inUTC(t, fine).Caution(), fine)
	}
}

func TestNthWeekday(t *testing.T) {
	for expression, want := range map[string][]string{
		"0 8 * * 1#1":         {"2027-01-04", "2027-02-01", "2027-03-01"},
		"0 8 ? * FRI#5":       {"2027-01-29", "2027-04-30", "2027-07-30"},
		"0 8 * * 7#1,7#3":     {"2027-01-03", "2027-01-17", "2027-02-07"},
		"0 8 * * tue#2,thu#2": {"2027-01-12", "2027-01-14", "2027-02-09"},
	} {
		at := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
		for _, date := range want {
			at = inUTC(t, expression).Next(at)
			assert.Equal(t, date+" 08:00", at.Format("2006-01-02 15:04"), expression)
		}
	}
	for wrong, cause := range map[string]string{
		"0 8 * * 1#6": "1 to 5 after it", "0 8 * * #1": "one weekday", "0 8 * * 1#1,3": "one weekday", "0 8 * * 1-5#1": "one weekday",
		"0 8 2 * 1#1": "put * for the day", "0 8 * * 1#1,5#3": "a schedule for each", "0 8 * * 9#1": "is not a schedule",
	} {
		_, err := schedule.Parse(wrong, time.UTC)
		assert.ErrorContains(t, err, cause, wrong)
		assert.True(t, refusal.Is(err))
	}
}

func TestMoreOften(t *testing.T) {
	for _, same := range [][2]string{{"0 8 * * 1", "0 9 * * 2"}, {"@daily", "@every 24h"}, {"0 8 * * 1#1", "@monthly"}} {
		assert.False(t, inUTC(t, same[0]).MoreOftenThan(inUTC(t, same[1])), same)
		assert.False(t, inUTC(t, same[1]).MoreOftenThan(inUTC(t, same[0])), same)
	}
	for _, pair := range [][2]string{{"@daily", "0 8 * * 1-5"}, {"0 8 1-7 * 1", "0 8 1-7 * *"}, {"@every 59m", "@hourly"}, {"0 8,9 * * *", "@daily"}} {
		assert.True(t, inUTC(t, pair[0]).MoreOftenThan(inUTC(t, pair[1])), pair)
		assert.False(t, inUTC(t, pair[1]).MoreOftenThan(inUTC(t, pair[0])), pair)
	}
}

func TestAtClock(t *testing.T) {
	for expression, want := range map[string]string{"0 8 * * 1#1": "30 9 * * 1#1", "@weekly": "30 9 * * 0", "@hourly": "", "@every 1d": "", "0 8,9 * * *": ""} {
		got, ok := schedule.AtClock(expression, 9*60+30)
		assert.Equal(t, want, got)
		assert.Equal(t, want != "", ok)
	}
}

func TestMoments(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	now := time.Date(2027, 3, 27, 10, 0, 0, 0, berlin) // the Saturday before the clocks change
	for typed, want := range map[string]string{
		"20m": "03-27 10:20", "in 20 minutes": "03-27 10:20", "1h 30m": "03-27 11:30", "1.5h": "03-27 11:30", "in an hour": "03-27 11:00",
		"18:00": "03-27 18:00", "at 9:00": "03-28 09:00", "9 PM": "03-27 21:00", "today 09:00": "03-27 09:00",
		"Tomorrow at 9am": "03-28 09:00", "09:00 tomorrow": "03-28 09:00", "tomorrow 02:30": "03-28 03:00",
		"sat 09:00": "04-03 09:00", "on saturday at 11:00": "03-27 11:00", "at 8:15 on mon": "03-29 08:15",
		"2027-05-01 09:00": "05-01 09:00", "on 2027-05-01 at 09:00": "05-01 09:00", "2027-05-01T09:00:00Z": "05-01 11:00",
	} {
		at, err := schedule.ParseMoment(typed, now)
		require.NoError(t, err, typed)
		assert.Equal(t, want, at.Format("01-02 15:04"), typed)
		assert.False(t, schedule.Recurs(typed), typed)
	}
	for _, wrong := range []string{"", "on", "9", "0m", "-5m", "20m 2 days", "2 months", "tomorrow", "25:00", "someday 09:00", "99999999999999999999d"} {
		_, err := schedule.ParseMoment(wrong, now)
		assert.ErrorContains(t, err, "write it like 20m, 18:00", wrong)
	}
	assert.EqualError(t, schedule.CheckAhead(now.AddDate(-2, 0, 0), now, berlin),
		"Thu 27 Mar 2025 10:00 CET has passed, as it is now Sat 27 Mar 2027 10:00 CET; give a later time")
	assert.NoError(t, schedule.CheckAhead(now.Add(-20*time.Second), now, berlin))
}
