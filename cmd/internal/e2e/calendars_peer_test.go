package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/taskboard/calendar"
)

func TestPeerCalendarsAgreeWithExchangeCalendars(t *testing.T) {
	type hours struct {
		Open, Close int64
		Early       bool
	}
	const first, last = "2020-01-01", "2030-12-31"
	exchanges := []string{"XNYS", "XETR", "XLON"}
	var want map[string]map[string]hours
	askOracle(t, "calendars.py", map[string]any{"exchanges": exchanges, "first": first, "last": last}, &want)
	for _, name := range exchanges {
		c, found := calendar.BuiltIn(name)
		require.True(t, found, name)
		require.Equal(t, []string{first, last}, []string{c.First.String(), c.Last.String()}, "every day that %s covers is compared", name)
		require.Greater(t, len(want[name]), 11*245, name)
		for day := c.First; day <= c.Last; day++ {
			session, err := c.Session(day)
			require.NoError(t, err)
			var got hours
			if !session.Closed() {
				got = hours{session.Open.Unix(), session.Close.Unix(), session.Early}
			}
			assert.Equal(t, want[name][day.String()], got, "%s on %s", name, day)
		}
		t.Logf("%s: %d sessions on %d days", name, len(want[name]), c.Last-c.First+1)
	}
}
