package retention

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

// A service runs for days in steps. Its clock is set wrong once, by any amount in either
// direction, and may be put right again. Each step leaves a record.
func TestNoRecordIsCutOffBeforeItsTrueAge(t *testing.T) {
	db := storetest.Open(t, audit.Schema, Schema)
	rapid.Check(t, func(r *rapid.T) {
		const steps, step, age = 60, 6 * time.Hour, 4 * day
		wrongBy := time.Duration(rapid.IntRange(-500*24, 500*24).Draw(r, "hours")) * time.Hour
		from := rapid.IntRange(0, steps/2).Draw(r, "from")
		until := rapid.IntRange(from, steps).Draw(r, "until")
		stamps := make([]time.Time, steps)
		require.NoError(r, db.Write(t.Context(), func(tx *store.Tx) error {
			require.NoError(r, tx.Exec(`DELETE FROM uptime`))
			var h history
			for i := range steps {
				if stamps[i] = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(i) * step); i >= from && i < until {
					stamps[i] = stamps[i].Add(wrongBy)
				}
				_, err := noteUptime(tx, stamps[i], step)
				require.NoError(r, err)
				h, err = readHistory(tx)
				require.NoError(r, err)
				for young := max(0, i-int(age/step)); young <= i; young++ {
					require.False(r, stamps[young].Before(h.cutoff(age)), "the record of step %d, at step %d", young, i)
				}
			}
			if until < steps/2 {
				require.Equal(r, stamps[steps-1].Add(-age), h.cutoff(age).UTC(), "long after, the clock counts again")
			}
			return nil
		}))
	})
}
