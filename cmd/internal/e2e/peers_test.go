package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

var withPeers = flag.Bool("peers", false, "run the tests against real outside programs")

// peerProgram returns the first of the programs that is installed, here or by `make peers`.
func peerProgram(t *testing.T, names ...string) string {
	t.Helper()
	if !*withPeers {
		t.Skip("`make test-peers` runs it")
	}
	own, err := filepath.Abs("../../../.build/peers/bin")
	require.NoError(t, err)
	for _, name := range names {
		for _, candidate := range []string{filepath.Join(own, name), name} {
			if path, err := exec.LookPath(candidate); err == nil {
				return path
			}
		}
	}
	require.NotEqual(t, "true", os.Getenv("CI"), "%s is not installed", names[0])
	t.Skipf("this needs %s", names[0])
	return ""
}

// askOracle runs a script in testdata/oracles with the Python that `make peers` sets up. Both the question and the answer are JSON.
func askOracle(t *testing.T, script string, question, answer any) {
	t.Helper()
	python := peerProgram(t, "../../../.build/oracles/bin/python")
	input, err := json.Marshal(question)
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), python, "-B", filepath.Join("testdata", "oracles", script))
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), t.Output()
	output, err := cmd.Output()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(output, answer))
}

// freeAddress returns a loopback address for a program that cannot say which port it has chosen.
func freeAddress(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", anyPort)
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
}

// A peer is a running outside server.
type peer struct {
	*process
	// ready is the path that answers once it has started.
	url, ready string
	// user and password sign its requests, if they are set.
	user, password string
}

// startPeer waits until a path of the server answers.
func startPeer(t *testing.T, cmd *exec.Cmd, address, ready string) *peer {
	p := &peer{process: launchCommand(t, cmd).logOnFailure(), url: "http://" + address, ready: ready}
	waitFor(t, cmd.Path+" to answer", func() bool {
		require.False(t, p.hasEnded(), "it has ended")
		status, _ := p.try(http.MethodGet, ready, nil)
		return status == http.StatusOK
	})
	return p
}

// restart kills the server, and waits until the same command answers again.
func (p *peer) restart() {
	old := p.cmd
	p.kill()
	cmd := exec.Command(old.Path, old.Args[1:]...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = old.Dir, old.Env, old.SysProcAttr
	p.process = startPeer(p.t, cmd, strings.TrimPrefix(p.url, "http://"), p.ready).process
}

func (p *peer) try(method, path string, body any) (status int, answer string) {
	data, err := json.Marshal(body)
	require.NoError(p.t, err)
	request, err := http.NewRequestWithContext(p.t.Context(), method, p.url+path, bytes.NewReader(data))
	require.NoError(p.t, err)
	request.Header.Set("Content-Type", "application/json")
	if p.user != "" {
		request.SetBasicAuth(p.user, p.password)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	data, err = io.ReadAll(response.Body)
	require.NoError(p.t, err)
	return response.StatusCode, string(data)
}

func (p *peer) post(path string, body any) {
	p.t.Helper()
	status, answer := p.try(http.MethodPost, path, body)
	require.Equal(p.t, 2, status/100, "POST %s: %d %s", path, status, answer)
}

// startAlertmanager starts one that sends all alerts to a webhook, and repeats them every second.
func startAlertmanager(t *testing.T, program, webhook, token string) *peer {
	dir, address := t.TempDir(), freeAddress(t)
	config := fmt.Sprintf(`route: {receiver: countersign, group_by: [alertname], group_wait: 0s, group_interval: 1s, repeat_interval: 1s}
receivers:
  - name: countersign
    webhook_configs:
      - url: %s
        http_config: {authorization: {credentials: %s}}
`, webhook, token)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yml"), []byte(config), 0o600))
	cmd := exec.Command(program, "--config.file="+filepath.Join(dir, "config.yml"), "--storage.path="+dir, "--web.listen-address="+address, "--cluster.listen-address=")
	cmd.Env = []string{}
	return startPeer(t, cmd, address, "/-/ready")
}

// startGitea starts one whose administrator is alice.
func startGitea(t *testing.T, program string) *peer {
	// Gitea refuses to run as root, and another user may reach neither the checkout nor the test's own folder.
	dir, err := os.MkdirTemp("", "countersign-gitea-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, exec.Command("cp", program, filepath.Join(dir, "gitea")).Run())
	address := freeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	config := fmt.Sprintf(`WORK_PATH = %[1]s
[server]
HTTP_ADDR = %[2]s
HTTP_PORT = %[3]s
ROOT_URL = http://%[2]s:%[3]s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
`, dir, host, port)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "app.ini"), []byte(config), 0o600))
	var attributes syscall.SysProcAttr
	if os.Geteuid() == 0 {
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		require.NoError(t, exec.Command("chown", "-R", fmt.Sprint(nobody), dir).Run())
	}
	gitea := func(args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(dir, "gitea"), append([]string{"-c", filepath.Join(dir, "app.ini")}, args...)...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, []string{"HOME=" + dir, "USER=tester", "PATH=/usr/local/bin:/usr/bin:/bin"}, &attributes
		return cmd
	}
	p := startPeer(t, gitea("web"), address, "/api/healthz")
	p.user, p.password = "alice", "a-password-for-this-test"
	out, err := gitea("admin", "user", "create", "--admin", "--username", p.user, "--password", p.password,
		"--email", "alice@example.com", "--must-change-password=false").CombinedOutput()
	require.NoError(t, err, "%s", out)
	return p
}
