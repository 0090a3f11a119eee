package text_test

import (
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"countersign/store/text"
)

func FuzzDuration(f *testing.F) {
	for _, seed := range []string{"", "90s", "1h 30m", "1 30m", "1.5D", "3650d", "3650d1s", "1d-1h", "999ms", "2562047h"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		d, err := text.ParseDuration(content)
		if err != nil {
			return
		}
		require.True(t, d >= time.Second && d <= 3650*24*time.Hour, d)
		shown, err := text.ParseDuration(text.Duration(d))
		require.NoError(t, err, "what is shown can be typed")
		require.InDelta(t, d.Seconds(), shown.Seconds(), max(0.5, d.Seconds()/24))
	})
}

func FuzzHours(f *testing.F) {
	for _, seed := range []string{"", "22:00-07:00", "8:00 - 9:30", "24:00-00:00", "08:00-08:00", "08:60-"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		var h text.Hours
		if h.UnmarshalText(content) != nil {
			return
		}
		for c, inside := range map[text.Clock]bool{h.From: true, h.Until: false} {
			at := c.After(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))
			require.Equal(t, c, text.ClockOf(at))
			require.Equal(t, inside, h.Contains(at))
		}
	})
}

func FuzzFromFile(f *testing.F) {
	for _, seed := range []string{"", "a\r\nb\rc", "\ufeffé", "\xff\xfea\x00\r\x00", "\xfe\xff\xd8\x3d", "caf\xe9"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := text.FromFile(data); err == nil {
			require.True(t, utf8.ValidString(text))
			require.NotContains(t, text, "\r")
		}
	})
}
