package retention_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine"
	"countersign/engine/agent"
	"countersign/engine/budget"
	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/engine/modules/files"
	"countersign/engine/retention"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
	"countersign/taskboard"
)

const day = 24 * time.Hour

// A home keeps everything for 30 days. To its service, a sleep while it is stopped looks the
// same as a clock that was set ahead.
type home struct {
	*testing.T
	db   *store.DB
	ops  *agent.Agent
	told []string
}

func inHome(t *testing.T, play func(*home)) {
	synctest.Test(t, func(t *testing.T) {
		h := &home{T: t, ops: &agent.Agent{ID: "ops", Dir: t.TempDir()}, db: storetest.Open(t,
			audit.Schema, people.Schema, relay.Schema, approvals.Schema, taskboard.Schema, engine.Schema, guard.Schema, budget.Schema,
			retention.Schema)}
		h.serve(time.Hour)
		storetest.Write(t, h.db, func(tx *store.Tx) error {
			require.NoError(t, tx.Exec(`INSERT INTO inbox VALUES ('telegram', '1', ?)`, tx.Now))
			return tx.Exec(`INSERT INTO agent_messages VALUES (1, ?, 'ops', 'research', 't1', 'Is it ready?')`, tx.Now)
		})
		require.NoError(t, os.MkdirAll(h.ops.Trash(), 0o700))
		record := fmt.Sprintf(`{"path": "notes.md", "deleted": %q}`, time.Now().Format(time.RFC3339))
		require.NoError(t, os.WriteFile(filepath.Join(h.ops.Trash(), "000000001.json"), []byte(record), 0o600))
		play(h)
	})
}

func (h *home) serve(d time.Duration) {
	storetest.Write(h.T, h.db, func(tx *store.Tx) error { return audit.Append(tx, audit.System("service"), "service.started", "", nil) })
	ctx, cancel := context.WithTimeout(h.Context(), d)
	defer cancel()
	const age = 30 * day
	retention.Pruner{
		Host: module.NewHost(module.Host{DB: h.db, Modules: module.Set{files.Module{}}, Settings: func() *instance.Settings {
			return &instance.Settings{Zone: time.UTC, Registry: agent.Registry{Agents: []*agent.Agent{h.ops}}}
		}}),
		Config: func() retention.Config {
			return retention.Config{Conversations: age, AgentMessages: age, Tasks: age, Deliveries: age, Trash: age}
		},
		Tell: func(_ *store.Tx, text string) error { h.told = append(h.told, text); return nil },
	}.Run(ctx)
}

// left counts what remains of the event id, the message and the deleted file.
func (h *home) left() int {
	rows, err := store.Value[int](h.db, `SELECT (SELECT count(*) FROM inbox) + (SELECT count(*) FROM agent_messages)`)
	require.NoError(h, err)
	files, err := filepath.Glob(filepath.Join(h.ops.Trash(), "*.json"))
	require.NoError(h, err)
	return rows + len(files)
}

func TestAClockThatIsAheadDeletesNothingEarly(t *testing.T) {
	for _, ahead := range []time.Duration{12 * time.Hour, 13 * day, 400 * day} {
		t.Run(ahead.String(), func(t *testing.T) {
			inHome(t, func(h *home) {
				h.serve(15 * day)
				time.Sleep(ahead)
				h.serve(15*day - 2*time.Hour)
				h.serve(time.Hour)
				assert.Equal(h, 3, h.left(), "an hour before they are 30 days old")
				h.serve(day + time.Hour)
				assert.Zero(h, h.left())
			})
		})
	}
}

func TestAHomeThatWasSwitchedOffIsPrunedInTheEnd(t *testing.T) {
	inHome(t, func(h *home) {
		h.serve(20 * day)
		time.Sleep(365 * day)
		h.serve(3 * day)
		h.serve(9 * day)
		assert.Zero(h, h.left())
		require.Len(h, h.told, 1)
		assert.Contains(h, h.told[0], "does not count")
	})
}

func TestAHomeThatRunsAnHourADayIsPrunedOnTime(t *testing.T) {
	inHome(t, func(h *home) {
		for today := 1; today <= 32; today++ {
			require.True(h, today > 30 || h.left() == 3, "day %d", today)
			time.Sleep(23 * time.Hour)
			h.serve(time.Hour)
		}
		assert.Zero(h, h.left())
		assert.Empty(h, h.told)
	})
}
