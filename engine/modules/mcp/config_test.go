package mcp

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

func TestSettingsThatCannotWorkAreRefused(t *testing.T) {
	w := newWorld(t)
	for text, want := range map[string]string{
		`a = {}`: "needs either",
		`a = { command = "x", url = "http://h" }`:                    "needs either",
		`a__b.command = "x"`:                                         "needs a name",
		`a_.command = "x"`:                                           "needs a name",
		`Tickets.command = "x"`:                                      "needs a name",
		`own.command = "x"`:                                          "could hide the tool Own__tool",
		`a.command = "node server.js"`:                               "without a shell",
		`a.command = ["x", "secret:key"]`:                            "takes no secret",
		`a = { command = "x", env.A = "${A}" }`:                      "not expanded",
		`a = { command = "x", headers.A = "b" }`:                     "only for a server with a url",
		`a = { command = "x", sandbox = false, network = false }`:    "has no effect",
		`a = { command = "x", paths = "." }`:                         "holds the home",
		`a = { command = "x", paths = "master.key" }`:                "belongs to Countersign",
		`a = { command = "x", workspace = ".." }`:                    "holds the home",
		`a = { command = "x", workspace = "agents/ops" }`:            "belongs to Countersign",
		`a = { command = "x", workspace = "skills" }`:                "could change",
		`a = { command = "x", workspace = "skills/new" }`:            "could change",
		`a = { command = "x", timeout = "1h" }`:                      "at most",
		`a.url = "h/mcp"`:                                            "must be an address",
		`a.url = "https://me:pw@h"`:                                  "user or password",
		`a = { url = "https://h", paths = "x" }`:                     "only for a server with a command",
		`a = { url = "https://h", headers.Mcp-Session-Id = "abcd" }`: "set by the protocol",
	} {
		_, err := w.parse("[mcp]\n" + text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestAWorkspaceIsCheckedThroughSymlinksAndAgainAtEachStart(t *testing.T) {
	needSandbox(t)
	w, disk := newWorld(t), t.TempDir()
	text := fmt.Sprintf("mcp.a = { command = 'true', workspace = %q }", disk)
	w.configure("%s", text)
	ops := filepath.Join(w.home, "agents", "ops")
	require.NoError(t, os.MkdirAll(ops, 0o700))
	require.NoError(t, os.Symlink(disk, filepath.Join(ops, "workspace")))

	require.NoError(t, os.Symlink(filepath.Join(disk, "soul"), filepath.Join(ops, "Soul.md")))
	assert.ErrorContains(t, w.Connect(t.Context(), "mcp:a"), "its sandbox cannot be set up")
	assert.Contains(t, w.state("a").Remedy, "a folder of its own")
	_, err := w.parse(text)
	assert.ErrorContains(t, err, "agents/ops/Soul.md; give it a folder of its own")
}

func TestOnlyCredentialsAreMasked(t *testing.T) {
	w := newWorld(t)
	c, err := w.parse(`mcp.a = { command = "x", env = { A = "secret:key", B = "production", C = "plain:file:data.db" } }
		mcp.b = { url = "https://h", headers = { A = "Bot secret:key", B = "Bearer written-out", C = "plain:2027-01-01" } }`)
	require.NoError(t, err)
	assert.Equal(t, map[string]channel.Secret{"A": "first-token-value", "B": "production", "C": "file:data.db"}, c["a"].resolved)
	assert.Equal(t, map[string]channel.Secret{"A": "Bot first-token-value", "B": "Bearer written-out", "C": "2027-01-01"}, c["b"].resolved)
	assert.Equal(t, "[secret] production [secret] 2027-01-01", w.db.Secrets.Scrub("first-token-value production written-out 2027-01-01"))
}
