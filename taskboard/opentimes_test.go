package taskboard_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"countersign/taskboard"
	"countersign/taskboard/calendar"
)

func findBuiltIn(name string) (*calendar.Calendar, error) {
	c, _ := calendar.BuiltIn(name)
	return c, nil
}

func TestJumpingOverClosuresFindsTheSameTimesAsTryingEach(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom(calendar.BuiltInNames()).Draw(t, "calendar")
		spec := taskboard.Spec{
			Schedule: rapid.SampledFrom([]string{"* * * * *", "*/30 * * * *", "0 */5 * * *", "30 2,9,15,21 * * *", "0 * 24-31 * *", "0 * * * 1#1"}).Draw(t, "schedule"),
			Timezone: rapid.SampledFrom([]string{"Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu"}).Draw(t, "zone"),
		}
		wholeDays := rapid.Bool().Draw(t, "whole days")
		if spec.OnlyWhenOpen = name; wholeDays {
			spec.OnlyWhenOpen, spec.OnlyOnOpenDays = "", name
		}
		start := time.Date(2020, 1, 3, 0, rapid.IntRange(0, 9*365*24*60).Draw(t, "minutes"), 0, 0, time.UTC)
		c, _ := calendar.BuiltIn(name)
		allowed := func(at time.Time) bool {
			open, err := c.IsOpen(at)
			require.NoError(t, err)
			session, err := c.Session(calendar.NewDate(at.Date()))
			require.NoError(t, err)
			return wholeDays && !session.Closed() || open && !wholeDays
		}
		timetable, err := spec.Timetable()
		require.NoError(t, err)
		want := timetable.Next(start)
		for !allowed(want) && want.Sub(start) < 300*24*time.Hour {
			want = timetable.Next(want)
		}
		if !allowed(want) {
			t.Skip("it hardly ever comes")
		}
		times, err := spec.OpenTimes(findBuiltIn)
		require.NoError(t, err)
		got, err := times.Next(start)
		require.NoError(t, err)
		require.Equal(t, want.UTC(), got.UTC())
	})
}

func TestASpecFromBeforeCalendarsIsStoredAsItWas(t *testing.T) {
	const stored = `{"title":"a","text":"a","assignees":["ops"],"schedule":"0 8 * * *","timezone":"UTC","catch_up_ns":60000000000,"priority":0}`
	var spec taskboard.Spec
	require.NoError(t, json.Unmarshal([]byte(stored), &spec))
	again, err := json.Marshal(spec)
	require.NoError(t, err)
	assert.Equal(t, stored, string(again))
}
