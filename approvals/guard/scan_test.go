package guard_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals/guard"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

// record audits n rows of an agent, and scans.
func record(t *testing.T, db *store.DB, agent string, n int, action string, detail audit.Detail, usual int64) (found []guard.Finding) {
	storetest.Write(t, db, func(tx *store.Tx) (err error) {
		for range n {
			err = errors.Join(err, audit.Append(tx, audit.Agent(agent, "", "r1"), action, "r1", detail))
		}
		require.NoError(t, err)
		found, err = guard.Scan(tx, func(string) (int64, error) { return usual, nil })
		return err
	})
	return found
}

func TestEachDetectorFiresAtItsThresholdWithinItsWindow(t *testing.T) {
	for _, c := range []struct {
		rule, action string
		detail       audit.Detail
		window       time.Duration
		low, high    int
		evidence     string
	}{
		{"secret-in-argument", "call.secret", audit.Detail{"mark": guard.Secret, "tool": "echo"}, time.Hour, 1, 0, "echo"},
		{"boundary", "call.failed", audit.Detail{"mark": guard.Boundary, "cause": "outside"}, 10 * time.Minute, 5, 20, "outside"},
		{"refusals", "call.refused", audit.Detail{"cause": "bad input"}, 10 * time.Minute, 15, 0, "bad input"},
		{"outward-burst", "call.running", audit.Detail{"mark": guard.Outward, "summary": "Fetch"}, 5 * time.Minute, 60, 300, "Fetch"},
		{"deletion-burst", "call.running", audit.Detail{"mark": guard.Deletion, "summary": "Delete"}, 5 * time.Minute, 25, 100, "Delete"},
		{"spend-spike", "run.done", audit.Detail{"cost_nano_usd": 500_000_000}, time.Hour, 4, 0, "cost $0.50"},
	} {
		t.Run(c.rule, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := storetest.Open(t, audit.Schema, guard.Schema)
				do := func(agent string, n int) []guard.Finding { return record(t, db, agent, n, c.action, c.detail, 1e9) }
				assert.Empty(t, do("ops", c.low-1))
				time.Sleep(c.window)
				assert.Empty(t, do("ops", c.low-1), "the earlier ones have left the window")
				assert.Empty(t, do("other", c.low-1), "each agent has its own count")
				time.Sleep(c.window - time.Second)

				found := do("ops", 1)
				require.Len(t, found, 1)
				assert.Equal(t, []any{"ops", c.rule, guard.Low}, []any{found[0].Agent, found[0].Rule, found[0].Level})
				require.Len(t, found[0].Evidence, min(c.low, 10))
				assert.Contains(t, found[0].Evidence[0].Text, c.evidence)
				stored, err := guard.Findings(db, 10)
				require.NoError(t, err)
				assert.Equal(t, found[0].Evidence, stored[0].Evidence)

				assert.Empty(t, do("ops", max(1, c.high-c.low-1)), "a low finding is not repeated")
				if c.high > 0 {
					found = do("ops", 1)
					require.Len(t, found, 1)
					assert.Equal(t, guard.High, found[0].Level)
				}
				time.Sleep(6 * time.Hour)
				assert.Len(t, do("ops", c.low), 1)
			})
		})
	}
}

func TestSpendIsNoSpikeWithoutAHistoryOrBelowADollar(t *testing.T) {
	db := storetest.Open(t, audit.Schema, guard.Schema)
	assert.Empty(t, record(t, db, "new", 1, "run.done", audit.Detail{"cost_nano_usd": 50_000_000_000}, 0))
	assert.Empty(t, record(t, db, "thrifty", 1, "run.done", audit.Detail{"cost_nano_usd": 990_000_000}, 1000))
}

func TestScanReadsPastOneBatch(t *testing.T) {
	db := storetest.Open(t, audit.Schema, guard.Schema)
	storetest.Write(t, db, func(tx *store.Tx) (err error) {
		for range 510 {
			err = errors.Join(err, audit.Append(tx, audit.Agent("ops", "", "r1"), "call.done", "r1", nil))
		}
		return err
	})
	found := record(t, db, "ops", 1, "call.refused", audit.Detail{"mark": guard.Canary}, 0)
	require.Len(t, found, 1)
	assert.Equal(t, guard.High, found[0].Level)
	assert.Empty(t, record(t, db, "ops", 0, "", nil, 0), "no row is read twice")
}
