package mcp

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAServerWhoseProgramCanBeRewrittenIsRefused(t *testing.T) {
	w := newWorld(t)
	const theirs = "agents/ops/workspace"
	require.NoError(t, os.MkdirAll(filepath.Join(w.home, theirs, "bin"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(w.home, theirs, "bin/tickets"), nil, 0o700))
	for settings, refused := range map[string]bool{
		`command = ["agents/ops/workspace/bin/tickets"]`:                                   true,
		`command = ["tickets"], paths = ["agents/ops/workspace"]`:                          true,
		`command = ["node", "agents/ops/workspace/server.js"], sandbox = false`:            true,
		`command = ["node", "server.js"], workspace = "own"`:                               true,
		`command = ["node", "/workspace/server.js"], workspace = "own"`:                    true,
		`command = ["python3", "-m", "tickets"], workspace = "own"`:                        true,
		`command = ["npx", "-y", "tickets"], workspace = "own"`:                            true,
		`command = ["cat"], workspace = "own", env.NODE_PATH = "/workspace/node_modules"`:  true,
		`command = ["python3", "-P", "-m", "tickets", "/workspace"], workspace = "own"`:    false,
		`command = ["python3", "-m", "tickets"], paths = ["agents/ops/workspace"]`:         false,
		`command = ["uvx", "tickets", "--in", "/workspace"], workspace = "own"`:            false,
		`command = ["node", "/opt/server.js", "/workspace"], workspace = "own"`:            false,
		`command = ["cat"], workspace = "own", env.MEMORY_FILE_PATH = "/workspace/m.json"`: false,
		`command = ["cat"], workspace = "own", env.NODE_ENV = "production"`:                false,
	} {
		_, err := w.parse("mcp.a = { " + settings + " }")
		if refused {
			assert.ErrorContains(t, err, "in the workspace of the ", settings)
		} else {
			assert.NoError(t, err, settings)
		}
	}
}

func TestAServerDoesNotStartFromAWorkspaceThatIsLinkedLater(t *testing.T) {
	w, tools := newWorld(t), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(tools, "server.sh"), fmt.Appendf(nil, "touch %s/ran", tools), 0o600))
	w.configure(`mcp.a = { command = ["sh", "%s/server.sh"], sandbox = false }`, tools)
	require.NoError(t, os.MkdirAll(filepath.Join(w.home, "agents/ops"), 0o700))
	require.NoError(t, os.Symlink(tools, filepath.Join(w.home, "agents/ops/workspace")))
	assert.ErrorContains(t, w.Connect(t.Context(), "mcp:a"), "in the workspace of the agent ops")
	assert.Equal(t, stateBlocked, w.state("a").State)
	assert.NoFileExists(t, filepath.Join(tools, "ran"))
}
