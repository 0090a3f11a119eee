package e2e

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/webdav"
)

func TestARemoteIsSetUpCheckedAndUsed(t *testing.T) {
	dir := t.TempDir()
	server := httptest.NewServer(&webdav.Handler{FileSystem: webdav.Dir(dir), LockSystem: webdav.NewMemLS()})
	t.Cleanup(server.Close)
	box := withConfig("remotes.box", set("url", server.URL))
	in := newInstance(t, box, withAgent("ops", `tools = ["files", "remote:box"]`),
		withConfig("remotes.locked", set("url", server.URL), set("user", "bot"), set("password", "file:missing")))
	rows := in.doctor()
	assert.Subset(t, rows, []string{"remote:box ok", "credential:remotes.locked.password fail"})
	assert.NotContains(t, rows, "remote:locked fail")

	in.configure(box, withAgent("ops", `tools = ["files", "remote"]`))
	assert.Contains(t, in.cliError("run"), "remote:box")

	in.configure(box, withAgent("ops", `tools = ["files", "remote:box"]`))
	in.start()
	cards := in.workThrough(
		step{"file_write", map[string]any{"path": "report.md", "content": "All is well."}, "report.md"},
		step{"remote_put", map[string]any{"remote": "box", "file": "report.md", "path": "2027/"}, "Uploaded report.md"},
		step{"remote_list", map[string]any{"remote": "box", "path": "2027"}, "report.md (12 bytes"},
	)
	require.Len(t, cards, 1)
	assert.Contains(t, cards[0], "Upload report.md (12 bytes) to box:/2027/report.md")
	uploaded, err := os.ReadFile(filepath.Join(dir, "2027", "report.md"))
	require.NoError(t, err)
	assert.Equal(t, "All is well.", string(uploaded))
	assert.Len(t, in.audited("remote.put"), 1)
}

func TestARemotesPrivateKeyIsKeptInTheVaultAndStaysIn(t *testing.T) {
	s := newFileServer(t) // only its key is used
	content, err := os.ReadFile(s.path("account_key"))
	require.NoError(t, err)
	key, lines := string(content), strings.Split(string(content), "\n")
	in := newInstance(t, withAgent("ops", `tools = ["files", "remote:box"]`),
		withConfig("remotes.box", set("url", "sftp://bot@"+s.address), set("private_key", "secret:box")))
	in.setSecret("box", strings.TrimSpace(key))
	in.writeFile("agents/ops/workspace/notes.txt", "My key:\r\n"+strings.ReplaceAll(key, "\n", "\r\n"))
	in.start()
	in.workThrough(
		onBox("remote_put", "holds one of this instance's secrets", "file", "notes.txt"),
		step{"file_read", map[string]any{"path": "notes.txt"}, "[secret]"},
	)
	for _, r := range in.model.Requests() {
		assert.NotContains(t, string(r.Body), lines[3])
	}
}

func TestAWideRuleCannotDeclareARemoteReadOnly(t *testing.T) {
	in := newInstance(t, withConfig("remotes.box", set("url", "http://"+freeAddress(t))),
		withAgent("ops", "tools = [\"remote:box\"]\n[[rules]]\ntool = \"*\"\nhost = \"127.0.0.1\"\nread_only = true"))
	assert.Contains(t, in.cliError("run"), "has read_only without both a method and a host")
}
