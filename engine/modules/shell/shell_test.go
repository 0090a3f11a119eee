package shell_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/internal/proxy"
	"countersign/engine/module"
	"countersign/engine/modules/shell"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/storetest"
)

// inShellWorld gives ops the toolset shell, on a real sandbox.
func inShellWorld(t *testing.T, test func(*testing.T, *WebWorld)) {
	NeedSandbox(t)
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.ConfigureOps(func(a *agent.Agent) { a.Tools = append(slices.Clone(a.Tools), "shell") })
		test(t, w)
	})
}

func sh(command string) string { return OrderFor("shell", "command", command) }

// online is a command that asks for a network.
func online(command string) string { return OrderFor("shell", "command", command, "network", true) }

func proposingOnline(content string) string {
	return OrderFor("script_propose", "name", "job", "content", content, "network", true)
}

func proposing(content string) string {
	return OrderFor("script_propose", "name", "job", "content", content)
}

const runJob = `call script_run {"name":"job"}`

// noteReach adds a line that says whether the code has our network.
var noteReach = func() string {
	ours, _ := os.Readlink("/proc/self/ns/net") // without it, no line would say net
	return `if [ "$(readlink /proc/self/ns/net)" = '` + ours + `' ]; then echo net; else echo none; fi >>ran`
}()

func setSandboxNetwork(w *World, on bool) {
	w.ConfigureOps(func(a *agent.Agent) { a.Network.Sandbox = proxy.Reach{All: on} })
}

func TestShellGrantCoversOneCommandAndOneReach(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		long := ": " + strings.Repeat("x", 400) + "; " + noteReach
		w.Ask(sh(long))
		assert.Empty(t, w.ReadOpsFile("ran"))
		w.Press(Alice, w.Card(Alice), "Always allow")
		w.Ask(sh(long))
		assert.Equal(t, "none\nnone\n", w.ReadOpsFile("ran"))

		w.Ask(sh(long + " "))
		w.Press(Alice, w.Card(Alice), "Reject")
		setSandboxNetwork(w.World, true)
		w.Ask(online(long))
		assert.Contains(t, w.Card(Alice).Text, "with a network")
		assert.Equal(t, "none\nnone\n", w.ReadOpsFile("ran"))
	})
}

func TestShellRunsWithTheReachThatWasShown(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		w.Ask(sh(noteReach))
		setSandboxNetwork(w.World, true)
		w.Approve()
		w.Ask(online(noteReach))
		setSandboxNetwork(w.World, false)
		w.Approve()
		assert.Equal(t, "none\n", w.ReadOpsFile("ran"))
		assert.Contains(t, w.Transcript(DM(Carol)), "taken away")
	})
}

func TestShellOutputIsScrubbedBeforeItIsCut(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		w.SetPolicy("shell", approvals.Auto)
		w.ConfigureOps(func(a *agent.Agent) { a.Limits.Sandbox.OutputKB = 8 })
		printSecret := fmt.Sprintf("printf %s; printf %s;", Secret[:9], Secret[9:])
		fill := func(n int) string { return fmt.Sprintf("yes | head -c %d;", n) }

		// One secret lies across the end of what is kept from the start, and one across the start of the rest.
		w.Ask(sh(fill(4<<10-8) + printSecret + fill(30_000) + printSecret + fill(4<<10-16) + "echo the end; exit 3"))
		assert.Regexp(t, `(?s)status 3.*bytes are left out here \(limits.sandbox.output_kb\).*the end`, w.LastInput())
		assert.NotContains(t, w.LastInput(), Secret[:6])
		assert.NotContains(t, w.LastInput(), Secret[len(Secret)-6:])
		w.Ask(sh("yes"))
		assert.Contains(t, w.LastInput(), "stopped at its limit of 100 times 8 KB")
	})
}

func TestShellWithoutASandboxMakesNoCard(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		assert.Equal(t, health.OK, (shell.Module{}).Checks(t.Context(), module.Exam{Settings: w.Settings()})[0].Status)
		w.Ask(sh(noteReach))
		t.Setenv("PATH", t.TempDir())
		w.Approve()
		assert.Equal(t, approvals.Failed, w.Proposal("p1").State)
		for _, order := range []string{sh(noteReach), proposing("true")} {
			w.Ask(order)
			assert.Contains(t, w.LastInput(), "Install the package bubblewrap")
		}
		w.ExpectNoCard()
		assert.Empty(t, w.ReadOpsFile("ran"))
		findings := (shell.Module{}).Checks(t.Context(), module.Exam{Settings: w.Settings()})
		require.Len(t, findings, 1)
		assert.Contains(t, findings[0].Remedy, "bubblewrap")
	})
}

func TestShellRefusesAWorkspaceThatHoldsTheAgentsFiles(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		ops := w.Settings().Get("ops")
		require.NoError(t, os.MkdirAll(ops.Dir, 0o700))
		require.NoError(t, os.Symlink(".", ops.Workspace()))
		w.Ask(sh("ls"))
		assert.Contains(t, w.LastInput(), "a folder of its own")
		w.ExpectNoCard()
	})
}

func TestShellRefusesAWorkspaceThatTheAgentsSkillsLinkInto(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		ops := w.Settings().Get("ops")
		require.NoError(t, os.MkdirAll(ops.Dir, 0o700))
		require.NoError(t, os.Symlink("workspace/skills", filepath.Join(ops.Dir, "skills")))
		w.Ask(sh("ls"))
		assert.Contains(t, w.LastInput(), "holds files that define an agent")
		w.ExpectNoCard()
	})
}

func TestScriptRunsOnlyAsApproved(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		const first, second = "#!/bin/sh\nprintf '<%s>' one \"$@\"\nchmod u+w \"$0\"\n", "#!/bin/sh\necho two\n"
		w.SetPolicy("script_propose", approvals.Auto)
		w.Ask(proposing(first))
		assert.Contains(t, w.Card(Alice).Text, fmt.Sprintf("%x", sha256.Sum256([]byte(first))))
		assert.Equal(t, []string{"Approve", "Reject", "Details"}, w.Card(Alice).Buttons)
		w.Ask(runJob)
		assert.Contains(t, w.LastInput(), "no approved script")
		w.Approve()
		w.Ask(proposing(first))
		assert.Contains(t, w.LastInput(), "approved already")

		w.Ask(OrderFor("file_write", "path", "job", "content", second))
		w.Ask(proposing(second))
		assert.Contains(t, w.Card(Alice).Text, "-chmod u+w \"$0\"\n+echo two")
		w.Ask(OrderFor("script_run", "name", "job", "args", []string{"a b", "$(id); *", "", "-c"}))
		assert.Contains(t, w.LastInput(), "<one><a b><$(id); *><><-c>")
		assert.Contains(t, w.LastInput(), "Read-only")
		w.Approve()
		w.Ask(runJob)
		assert.Equal(t, "two", w.LastInput())
		w.Ask(OrderFor("script_read", "name", "job"))
		assert.Equal(t, second, w.LastInput())
		w.Ask(OrderFor("script_read"))
		assert.Contains(t, w.LastInput(), "job (version ")

		storetest.Write(t, w.DB, func(tx *store.Tx) error { return tx.Exec(`UPDATE scripts SET content = 'echo three'`) })
		w.Ask(runJob)
		assert.Contains(t, w.LastInput(), "no longer has the hash")
	})
}

func TestScriptCallsAreBoundToTheVersionThatTheyShowed(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		w.SetPolicy("script_run", approvals.Approve)
		w.Ask(proposing("echo one >>ran"))
		w.Approve()
		for _, order := range []string{proposing("echo two >>ran"), proposing("echo three >>ran"), runJob} {
			w.Ask(order)
		}
		for _, card := range w.WithButton(DM(Alice), "Approve") {
			w.Press(Alice, card, card.Buttons[len(card.Buttons)/4*2]) // Always allow, where it is offered
		}
		assert.Contains(t, w.Proposal("p3").Outcome, "no longer the approved one")
		assert.Contains(t, w.Proposal("p4").Outcome, "another version")
		w.Ask(runJob)
		assert.Empty(t, w.ReadOpsFile("ran"))
		w.Approve()
		assert.Equal(t, "two\n", w.ReadOpsFile("ran"))
	})
}

func TestScriptNeedsANewApprovalForANetwork(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		w.Ask(proposing(noteReach))
		setSandboxNetwork(w.World, true)
		w.Approve()
		w.Ask(runJob)
		w.Ask(proposingOnline(noteReach))
		assert.Contains(t, w.Card(Alice).Text, "with a network")
		w.Approve()
		w.Ask(runJob)
		setSandboxNetwork(w.World, false)
		w.Ask(runJob)
		assert.Equal(t, "none\nnet\nnone\n", w.ReadOpsFile("ran"))
	})
}

func TestAScriptAsksOnceItsApproverIsRemoved(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		w.Ask(proposing("echo one >>ran"))
		w.Press(Alice, w.Card(Alice), "Approve")
		w.SweepAfter(200, 1)
		assert.Contains(t, w.ChangePeople(Without(Alice)), "Scripts that they approved, and that now ask before each run: ops/job.")
		w.AddPerson(Alice, "another")

		w.Ask(runJob)
		assert.Empty(t, w.ReadOpsFile("ran"))
		assert.Contains(t, w.Card(Bob).Text, "whoever approved the script has been removed")
		w.Press(Bob, w.Card(Bob), "Reject")
		assert.Contains(t, w.Say(Bob, DM(Bob), "/scripts"), "its approver was removed")

		w.Ask(proposing("echo one >>ran"))
		w.Press(Bob, w.Card(Bob), "Approve")
		w.Ask(runJob)
		assert.Equal(t, "one\n", w.ReadOpsFile("ran"))
	})
}
