package agent_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/agent"
)

func TestInspectReportsEveryAgent(t *testing.T) {
	dir := t.TempDir()
	for id, text := range map[string]string{"a": "parallel = 0\nmax_context_tokens = 1", "b": "", "c": `people = ["alice"]`} {
		require.NoError(t, os.Mkdir(filepath.Join(dir, id), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, id, "agent.toml"), []byte(text), 0o600))
	}
	for anyPeople, last := range map[bool]string{false: "agent:c fail", true: "agent:c ok"} {
		_, findings := agent.Inspect(dir, agent.Context{Limits: agent.DefaultLimits()}, anyPeople)
		var rows []string
		for _, f := range findings {
			rows = append(rows, f.Check+" "+string(f.Status))
		}
		assert.Equal(t, []string{"agent:a fail", "agent:a fail", "agent:b ok", last}, rows)
	}
}
