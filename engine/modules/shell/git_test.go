package shell_test

import (
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/internal/netguard/netguardtest"
)

func TestGitWorksThroughBothProxiesAndLocalWorkNeedsNoCard(t *testing.T) {
	const git, commit = "/usr/bin/git", "git -c user.name=a -c user.email=a@example.com commit -q"
	if _, err := exec.LookPath(git); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), err)
		t.Skip(err)
	}
	root := t.TempDir()
	onServer := func(script string) string {
		cmd := exec.Command("/bin/sh", "-ec", script)
		cmd.Dir, cmd.Env = filepath.Join(root, "app"), []string{"PATH=/usr/bin:/bin"}
		require.NoError(t, os.MkdirAll(cmd.Dir, 0o700))
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	onServer("git init -q; git config http.receivepack true; echo walrus >README; git add .; " + commit + " -m first")
	n := netguardtest.New(t)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}}
	port, upstream := n.Serve(netguardtest.Public, backend.ServeHTTP), n.Proxy()
	host := netguardtest.Public + port

	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		w.ChangeSettings(func(s *instance.Settings) { SetTable(s, upstream) })
		w.SetPolicy("shell", approvals.Auto)
		listHosts(w, host)
		w.Ask(online("git clone -q http://" + host + "/app"))
		assert.Contains(t, n.Tunnels(), host)
		assert.NotEmpty(t, w.MarkedFiles())
		assert.Len(t, w.Audited("network.reached"), 1)

		w.AskElsewhere(OrderFor("file_read", "path", "app/README"))
		assert.Contains(t, w.LastInput(), "code with a network")
		w.Ask(sh("cd app; echo seal >README; git diff; " + commit + " -am second"))
		assert.Contains(t, w.LastInput(), "-walrus\n+seal")
		w.ExpectNoCard()

		w.Ask(online("git -C app push -q origin HEAD:refs/heads/fix"))
		assert.Empty(t, n.Tunnels())
		w.Approve()
		assert.Equal(t, "seal\n", onServer("git show fix:README"))
	})
}
