package text_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store/text"
)

func TestHoursIncludeTheirStartAndNotTheirEnd(t *testing.T) {
	for content, times := range map[string]map[string]bool{
		"22:00-07:00":  {"21:59": false, "22:00": true, "00:00": true, "06:59": true, "07:00": false},
		"9:00 – 17:30": {"08:59": false, "09:00": true, "17:29": true, "17:30": false},
	} {
		var hours text.Hours
		require.NoError(t, hours.UnmarshalText([]byte(content)))
		for clock, want := range times {
			at, err := time.Parse("15:04", clock)
			require.NoError(t, err)
			assert.Equal(t, want, hours.Contains(at), "%s in %s", clock, content)
			assert.False(t, text.Hours{}.Contains(at))
		}
	}
	for _, content := range []string{"", "22:00", "22-07", "25:00-07:00", "07:00-07:00"} {
		assert.ErrorContains(t, new(text.Hours).UnmarshalText([]byte(content)), "write it like 22:00-07:00", content)
	}
}

func TestClockComesOnceADayAcrossAChangeOfTime(t *testing.T) {
	zone, err := text.Zone("Europe/Berlin")
	require.NoError(t, err)
	saturday := time.Date(2026, 3, 28, 8, 0, 0, 0, zone)
	assert.Equal(t, 23*time.Hour, text.ClockOf(saturday).After(saturday).Sub(saturday))
}
