package schedule_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"countersign/store/refusal"
	"countersign/taskboard/schedule"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"", "30 2 * * *", "*/7 * * * *", "0 0 29 2 *", "0 0 30 2 *", "0 9 * * fri-7/2", "0 8 * * 1#1,1#5", "@Daily", "@every 1h 30m", "TZ=UTC * * * * *", "1,,2 * * * *", "*/0 * * * *"} {
		// Hours into 2027: its start, and the nights in which Berlin's clocks change.
		for _, hours := range []uint16{0, 2064, 7271} {
			f.Add(seed, hours)
		}
	}
	zone, err := time.LoadLocation("Europe/Berlin")
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, text string, hours uint16) {
		s, err := schedule.Parse(text, zone)
		if err != nil {
			require.True(t, refusal.Is(err), err)
			return
		}
		words, _ := s.Words()
		require.NotEmpty(t, words, s.Caution())
		from := time.Date(2027, 1, 1, int(hours), 0, 0, 0, time.UTC)
		first := s.Next(from)
		require.True(t, first.After(from), "an accepted schedule comes")
		for due, n := first, 0; n < 3; n++ {
			next := s.Next(due)
			require.GreaterOrEqual(t, next.Sub(due), time.Minute)
			require.WithinDuration(t, due, s.Last(first, next.Add(-time.Second)), 0, "catching up finds the same times")
			due = next
		}
	})
}
