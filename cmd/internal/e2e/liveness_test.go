package e2e

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSystemdHearsOfReadinessProgressAndTheStop(t *testing.T) {
	in := newInstance(t, withGrace("1s"))
	dir, err := os.MkdirTemp("", "notify") // a socket's path is short
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "socket")
	socket, err := net.ListenPacket("unixgram", path)
	require.NoError(t, err)
	defer socket.Close()
	require.NoError(t, os.Chmod(dir, 0o755))
	require.NoError(t, os.Chmod(path, 0o666))
	var heard output
	go func() {
		for buffer := make([]byte, 4096); ; {
			n, _, err := socket.ReadFrom(buffer)
			if err != nil {
				return
			}
			_, _ = heard.Write(append(buffer[:n], ';'))
		}
	}()
	in.env = append(in.env, "NOTIFY_SOCKET="+path, "WATCHDOG_USEC=500000")
	in.start()
	in.service.waitForText(&heard, "WATCHDOG=1\nSTATUS=Working;")
	assert.True(t, strings.HasPrefix(heard.String(), "READY=1;"))

	in.tg.SetDown(true)
	in.rc.SetDown(true)
	in.service.waitForText(&heard, "WATCHDOG=1\nSTATUS=Running, but no approver can be reached;")
	in.stop()
	waitFor(t, "the word of the stop", func() bool { return heard.has("STOPPING=1;") })
}

func TestTheHeartbeatFollowsTheServiceAndItsSettings(t *testing.T) {
	const key = "/ping/0f6c1d2e-made-up"
	var pings atomic.Int32
	monitor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != key+"-right" {
			http.Redirect(w, r, key+"-right", http.StatusFound)
			return
		}
		pings.Add(1)
	}))
	t.Cleanup(monitor.Close)
	in := newInstance(t, withGrace("1s"), withConfig("heartbeat", set("url", "file:ping"), set("every", "1s")))
	in.writeFile("ping", "monitor.invalid"+key)
	assert.Contains(t, in.cliError("run"), "heartbeat.url must be")
	in.writeFile("ping", monitor.URL+key)
	in.start()
	told := func(text string) { waitFor(t, text, func() bool { return len(in.alice.toldOf(text)) == 1 }) }
	told("status 302")
	assert.Contains(t, in.doctor(), "heartbeat fail")
	assert.Zero(t, pings.Load())

	in.reloads(func() { in.writeFile("ping", monitor.URL+key+"-right") })
	told("Heartbeats arrive again")
	assert.Contains(t, in.doctor(), "heartbeat ok")

	in.tg.SetDown(true)
	in.rc.SetDown(true)
	in.service.waitForText(&in.service.stderr, "the heartbeat is withheld")
	before := pings.Load()
	assert.Equal(t, 503, in.stranger().get("/healthz").status)
	assert.Equal(t, before, pings.Load())
	in.tg.SetDown(false)
	waitFor(t, "another ping", func() bool { return pings.Load() > before })
	assert.NotContains(t, in.cli("audit", "export")+in.service.stderr.String(), key)
	assert.Empty(t, in.alice.toldOf(key))
}

func TestApproversHearOnceOfUncleanStops(t *testing.T) {
	in := start(t)
	in.stop()
	in.start()
	assert.Empty(t, in.audited("service.recovered"), "after a clean stop")

	in.target.hang.Store(true)
	in.delegateRelease(release)
	in.cli("approvals", "approve", "p1")
	waitFor(t, "the call", func() bool { return len(in.target.calls()) == 1 })
	in.crash()
	waitFor(t, "the notice", func() bool { return len(in.bob.toldOf("not repeated: action p1")) == 1 })
	in.settle()
	in.crash()
	in.settle()
	assert.Len(t, in.audited("service.recovered"), 2)
	assert.Len(t, in.alice.toldOf("unclean stop"), 1)
	assert.Empty(t, in.carol.toldOf("unclean stop"))
}

func TestTheSandboxHoldsItsLimitsInTheService(t *testing.T) {
	in := startWithShell(t, "[limits.sandbox]", "processes = 8")
	in.order("shell", map[string]string{"command": "for i in 1 2 3 4 5 6 7 8 9 10; do sleep 60 & done; wait"})
	in.carol.telegram().waitForText("Staged as p1")
	in.cli("approvals", "approve", "p1")
	in.carol.telegram().waitForText("limits.sandbox.processes")
}
