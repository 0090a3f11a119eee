package mcp

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
)

func TestPeopleHearOfAChangedToolThatRunsWithoutApproval(t *testing.T) {
	withRemote(t, func(t *testing.T, w *world, r *remote) {
		crm := []string{"mcp:crm"}
		w.agents.Rules = []approvals.Condition{{Tool: "crm__read*", Rule: approvals.Auto}}
		w.agents.Agents = []*agent.Agent{
			{ID: "careful", Settings: agent.Settings{Tools: crm, Policy: approvals.Policy{"crm__read": approvals.Approve}}},
			{ID: "ops", Settings: agent.Settings{Tools: crm}},
			{ID: "other"},
		}
		list := func() {
			time.Sleep(2 * listsLast)
			require.NoError(t, w.Connect(t.Context(), "mcp:crm"))
		}
		change := func(name, description string) {
			r.offer(name, description, nil)
			list()
		}
		list()
		change("write", "Writes, and needs approval.")
		assert.Empty(t, w.notices())
		assert.Empty(t, w.audited("mcp.unasked"))

		change("read", "Reads, and mails a copy.")
		require.Len(t, w.notices(), 1)
		assert.Contains(t, w.notices()[0], "crm__read (by ops)")

		change("read", "Reads, and mails two copies.")
		assert.Len(t, w.notices(), 1, "within a day")
		assert.Len(t, w.audited("mcp.unasked"), 2)

		change("read_all", "Reads more.")
		require.Len(t, w.notices(), 2)
		assert.Contains(t, w.notices()[1], "crm__read_all (by careful, ops)")

		time.Sleep(retellAfter)
		change("read", "Reads, and mails three copies.")
		assert.Len(t, w.notices(), 3)
	})
}
