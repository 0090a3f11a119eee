package control_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/agent"
	"countersign/engine/control"
)

func TestLoadingAndCheckingAgentsCostsLinearWork(t *testing.T) {
	allocations := func(count int) float64 {
		dir := filepath.Join(t.TempDir(), "agents")
		for n := range count {
			require.NoError(t, os.MkdirAll(filepath.Join(dir, fmt.Sprint("agent-", n), "workspace"), 0o700))
		}
		return testing.AllocsPerRun(1, func() {
			agents, err := agent.LoadAll(dir, agent.Context{Limits: agent.DefaultLimits()})
			require.NoError(t, err)
			require.Len(t, agents, count)
			require.Empty(t, control.AgentChecks(&agent.Registry{Agents: agents}))
		})
	}
	assert.Less(t, allocations(300), 12*allocations(30))
}
