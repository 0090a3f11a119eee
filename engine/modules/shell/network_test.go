package shell_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/internal/proxy"
	"countersign/engine/modules/shell"
	"countersign/engine/tool"
	"countersign/store"
)

// inNarrowWorld lists the world's site for the sandbox of ops, and gives the test a command that saves a page from it.
func inNarrowWorld(t *testing.T, test func(t *testing.T, w *WebWorld, host, download string)) {
	if _, err := exec.LookPath("/usr/bin/curl"); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), err)
		t.Skip(err)
	}
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		host := w.Site.Listener.Addr().String()
		listHosts(w, host)
		test(t, w, host, "curl -fsS -o page "+w.PutUp(w.Site.URL+"/page", "walrus"))
	})
}

func listHosts(w *WebWorld, hosts ...string) {
	w.ConfigureOps(func(a *agent.Agent) { a.Network.Sandbox = proxy.Reach{Hosts: hosts} })
}

func auditedText(w *WebWorld, action string) string {
	details, err := store.Values[string](w.DB, `SELECT detail FROM audit WHERE action = ?`, action)
	require.NoError(w.T, err)
	return fmt.Sprint(details)
}

func TestLocalWorkNeedsNoCardAfterADownload(t *testing.T) {
	inNarrowWorld(t, func(t *testing.T, w *WebWorld, host, download string) {
		w.SetPolicy("shell", approvals.Auto)
		w.Ask(sh(download))
		assert.Contains(t, w.LastInput(), `call again with "network": true`)
		w.Ask(online(download))
		assert.NotEmpty(t, w.MarkedFiles())
		assert.Contains(t, auditedText(w, "network.reached"), host)
		w.Ask(sh("cat page"))
		assert.Contains(t, w.LastInput(), "walrus")
		w.ExpectNoCard()
		w.Ask(online(download))
		assert.Contains(t, w.Card(Alice).Text, "with a network to "+host)
	})
}

func TestOnlyAHostThatIsNotTrustedMarksACall(t *testing.T) {
	inNarrowWorld(t, func(t *testing.T, w *WebWorld, host, download string) {
		w.SetPolicy("shell", approvals.Auto)
		w.Ask(online("echo none >page; cat page"))
		assert.Equal(t, "none", w.LastInput())
		w.ConfigureOps(func(a *agent.Agent) { a.TrustedHosts = []string{host} })
		w.Ask(online(download + "; cat page"))
		assert.Equal(t, "walrus", w.LastInput())
		assert.Empty(t, w.MarkedFiles())
		w.ConfigureOps(func(a *agent.Agent) { a.TrustedHosts = nil })
		w.Ask(online(download + "; cat page"))
		assert.Contains(t, w.LastInput(), "code with a network")
		assert.NotEmpty(t, w.MarkedFiles())
	})
}

func TestARefusedHostIsExplainedAndCounted(t *testing.T) {
	inNarrowWorld(t, func(t *testing.T, w *WebWorld, host, download string) {
		w.SetPolicy("shell", approvals.Auto)
		w.ConfigureOps(func(a *agent.Agent) { a.AllowHosts = nil })
		w.Ask(online(download))
		assert.Contains(t, w.LastInput(), host+" was not reached: the address is private")
		listHosts(w, "listed.invalid")
		for i := range 4 {
			w.Ask(online(fmt.Sprintf("curl -s -p --noproxy '' %s/%d; true", w.Site.URL, i)))
			assert.Contains(t, w.LastInput(), host+" was not reached: it is not among the hosts")
		}
		assert.Contains(t, auditedText(w, "network.refused"), host)
		assert.Empty(t, w.Audited("network.reached"))
		assert.Contains(t, w.Card(Alice).Text, "5 calls reached for a file, address")
	})
}

func TestACallAndAGrantKeepToTheHostsThatWereShown(t *testing.T) {
	inNarrowWorld(t, func(t *testing.T, w *WebWorld, host, download string) {
		w.Ask(online(noteReach + "; " + download))
		setSandboxNetwork(w.World, true)
		w.Press(Alice, w.Card(Alice), "Always allow")
		assert.Equal(t, "none\nwalrus", w.ReadOpsFile("ran")+w.ReadOpsFile("page"))
		w.ClearMarks("conversation")
		w.ClearMarks("file")

		w.Ask(online(noteReach + "; " + download))
		listHosts(w, host, "a.invalid", "b.invalid", "c.invalid")
		w.Approve()
		assert.Contains(t, w.Proposal("p2").Outcome, "narrowed")
		w.Ask(online(noteReach + "; " + download))
		assert.Regexp(t, `(?s)with a network to 4 hosts.*a.invalid, b.invalid, c.invalid`, w.Card(Alice).Text)
	})
}

func TestAScriptKeepsToTheHostsThatItWasApprovedWith(t *testing.T) {
	inNarrowWorld(t, func(t *testing.T, w *WebWorld, host, download string) {
		w.Ask(proposingOnline(noteReach + "; " + download))
		assert.Contains(t, w.Card(Alice).Text, "with a network to "+host)
		w.Approve()
		setSandboxNetwork(w.World, true)
		w.Ask(runJob)
		assert.Equal(t, "none\nwalrus", w.ReadOpsFile("ran")+w.ReadOpsFile("page"))
	})
}

func TestAScriptIsToldWhyANewlyListedHostIsRefused(t *testing.T) {
	inNarrowWorld(t, func(t *testing.T, w *WebWorld, host, _ string) {
		listHosts(w, "listed.invalid")
		w.Ask(proposingOnline("curl -sf --noproxy '' " + w.Site.URL))
		w.Approve()
		listHosts(w, "listed.invalid", host)
		w.Ask(runJob)
		assert.Regexp(t, `(?s)`+host+` was not reached.*propose it again`, w.LastInput())
		assert.Empty(t, w.Acted())
	})
}

// Before calls asked for a network, their arguments did not mention it.
func TestAStoredCallWithoutTheArgumentKeepsItsNetwork(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		setSandboxNetwork(w.World, true)
		w.Ask(online("true"))
		stored := w.Proposal("p1")
		require.Equal(t, " with a network", stored.Precondition)
		require.Equal(t, `"true" with a network`, stored.Scope)
		w.Press(Alice, w.Card(Alice), "Reject")

		args, err := json.Marshal(map[string]string{"command": noteReach})
		require.NoError(t, err)
		_, err = shell.Module{}.Toolsets(w.Host, nil)[0].Tools[0].Run(t.Context(), tool.Call{
			Agent: "ops", Run: stored.Run, Workspace: w.OpsPath("."), Trash: w.Settings().Get("ops").Trash(), Approved: true,
			Scrubber: w.DB.Secrets, Args: args, Precondition: stored.Precondition,
		})
		require.NoError(t, err)
		assert.Equal(t, "net\n", w.ReadOpsFile("ran"))
	})
}

func TestANetworkIsOfferedOnlyWhereThereIsOne(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		offered := func() string {
			w.Ask(sh("true"))
			specs, err := json.Marshal(w.LatestRequest().Tools)
			require.NoError(t, err)
			require.Contains(t, string(specs), "command")
			return string(specs)
		}
		w.SetPolicy("shell", approvals.Auto)
		assert.NotContains(t, offered(), "network")
		w.Ask(online("true"))
		assert.Contains(t, w.LastInput(), "has no network")
		listHosts(w, "listed.invalid")
		assert.Contains(t, offered(), "HTTPS to listed.invalid")
	})
}
