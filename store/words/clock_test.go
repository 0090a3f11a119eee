package words_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store/words"
)

func TestHoursIncludeTheirStartAndNotTheirEnd(t *testing.T) {
	for text, times := range map[string]map[string]bool{
		"22:00-07:00":  {"21:59": false, "22:00": true, "00:00": true, "06:59": true, "07:00": false},
		"9:00 – 17:30": {"08:59": false, "09:00": true, "17:29": true, "17:30": false},
	} {
		var hours words.Hours
		require.NoError(t, hours.UnmarshalText([]byte(text)))
		for clock, want := range times {
			at, err := time.Parse("15:04", clock)
			require.NoError(t, err)
			assert.Equal(t, want, hours.Contain(at), "%s in %s", clock, text)
			assert.False(t, words.Hours{}.Contain(at))
		}
	}
	for _, text := range []string{"", "22:00", "22-07", "25:00-07:00", "07:00-07:00"} {
		assert.ErrorContains(t, new(words.Hours).UnmarshalText([]byte(text)), "write it like 22:00-07:00", text)
	}
}

func TestClockComesOnceADayAcrossAChangeOfTime(t *testing.T) {
	zone, err := words.Zone("Europe/Berlin")
	require.NoError(t, err)
	saturday := time.Date(2026, 3, 28, 8, 0, 0, 0, zone)
	assert.Equal(t, 23*time.Hour, words.ClockOf(saturday).After(saturday).Sub(saturday))
}
