package engine_test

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
	"countersign/engine/internal/sandbox"
	"countersign/engine/module"
	"countersign/engine/modules/shell"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/storetest"
)

// inShellWorld gives ops the toolset shell, on a real sandbox.
func inShellWorld(t *testing.T, test func(*testing.T, *webWorld)) {
	if err := sandbox.Probe(t.Context(), sandbox.Spec{}); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), err)
		t.Skip(err)
	}
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.configure(func(a *agent.Agent) { a.Tools = append(slices.Clone(a.Tools), "shell") })
		test(t, w)
	})
}

func sh(command string) string { return orderFor("shell", "command", command) }

func proposing(content string) string {
	return orderFor("script_propose", "name", "job", "content", content)
}

const runJob = `call script_run {"name":"job"}`

// noteReach adds a line that says whether the code has our network.
var noteReach = func() string {
	ours, _ := os.Readlink("/proc/self/ns/net") // without it, no line would say net
	return `if [ "$(readlink /proc/self/ns/net)" = '` + ours + `' ]; then echo net; else echo none; fi >>ran`
}()

func (w *world) setSandboxNetwork(on bool) {
	w.configure(func(a *agent.Agent) { a.Network.Sandbox = on })
}

// left returns a file in the workspace of ops, or "".
func (w *world) left(name string) string {
	text, _ := os.ReadFile(filepath.Join(w.currentSettings().Get("ops").Workspace(), name))
	return string(text)
}

func (w *world) lastInput() string {
	asked := w.asked()
	messages := asked[len(asked)-1].Messages
	return messages[len(messages)-1].Content
}

func (w *world) expectNoCard() {
	w.t.Helper()
	assert.Empty(w.t, w.withButton(dm(alice), "Approve"))
}

func TestShellGrantCoversOneCommandAndOneReach(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		long := ": " + strings.Repeat("x", 400) + "; " + noteReach
		w.ask(sh(long))
		assert.Empty(t, w.left("ran"))
		w.press(alice, w.card(alice), "Always allow")
		w.ask(sh(long))
		assert.Equal(t, "none\nnone\n", w.left("ran"))

		w.ask(sh(long + " "))
		w.press(alice, w.card(alice), "Reject")
		w.setSandboxNetwork(true)
		w.ask(sh(long))
		assert.Contains(t, w.card(alice).Text, "with a network")
		assert.Equal(t, "none\nnone\n", w.left("ran"))
	})
}

func TestShellRunsWithTheReachThatWasShown(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		w.ask(sh(noteReach))
		w.setSandboxNetwork(true)
		w.approve()
		w.ask(sh(noteReach))
		w.setSandboxNetwork(false)
		w.approve()
		assert.Equal(t, "none\n", w.left("ran"))
		assert.Contains(t, w.text(dm(carol)), "taken away")
	})
}

func TestShellOutputIsScrubbedBeforeItIsCut(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		w.setPolicy("shell", approvals.Auto)
		w.configure(func(a *agent.Agent) { a.Limits.Sandbox.OutputKB = 8 })
		printSecret := fmt.Sprintf("printf %s; printf %s;", secret[:9], secret[9:])
		fill := func(n int) string { return fmt.Sprintf("yes | head -c %d;", n) }

		// One secret lies across the end of what is kept from the start, and one across the start of the rest.
		w.ask(sh(fill(4<<10-8) + printSecret + fill(30_000) + printSecret + fill(4<<10-16) + "echo the end; exit 3"))
		assert.Regexp(t, `(?s)status 3.*bytes are left out here \(limits.sandbox.output_kb\).*the end`, w.lastInput())
		assert.NotContains(t, w.lastInput(), secret[:6])
		assert.NotContains(t, w.lastInput(), secret[len(secret)-6:])
		w.ask(sh("yes"))
		assert.Contains(t, w.lastInput(), "stopped at its limit of 100 times 8 KB")
	})
}

func TestShellWithoutASandboxMakesNoCard(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		assert.Equal(t, health.OK, (shell.Module{}).Checks(t.Context(), module.Exam{Settings: w.currentSettings()})[0].Status)
		w.ask(sh(noteReach))
		t.Setenv("PATH", t.TempDir())
		w.approve()
		assert.Equal(t, approvals.Failed, w.proposal("p1").State)
		for _, order := range []string{sh(noteReach), proposing("true")} {
			w.ask(order)
			assert.Contains(t, w.lastInput(), "Install the package bubblewrap")
		}
		w.expectNoCard()
		assert.Empty(t, w.left("ran"))
		findings := (shell.Module{}).Checks(t.Context(), module.Exam{Settings: w.currentSettings()})
		require.Len(t, findings, 1)
		assert.Contains(t, findings[0].Remedy, "bubblewrap")
	})
}

func TestShellRefusesAWorkspaceThatHoldsTheAgentsFiles(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		ops := w.currentSettings().Get("ops")
		require.NoError(t, os.MkdirAll(ops.Dir, 0o700))
		require.NoError(t, os.Symlink(".", ops.Workspace()))
		w.ask(sh("ls"))
		assert.Contains(t, w.lastInput(), "a folder of its own")
		w.expectNoCard()
	})
}

func TestShellRefusesAWorkspaceThatTheAgentsSkillsLinkInto(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		ops := w.currentSettings().Get("ops")
		require.NoError(t, os.MkdirAll(ops.Dir, 0o700))
		require.NoError(t, os.Symlink("workspace/skills", filepath.Join(ops.Dir, "skills")))
		w.ask(sh("ls"))
		assert.Contains(t, w.lastInput(), "holds files that define an agent")
		w.expectNoCard()
	})
}

func TestScriptRunsOnlyAsApproved(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		const first, second = "#!/bin/sh\nprintf '<%s>' one \"$@\"\nchmod u+w \"$0\"\n", "#!/bin/sh\necho two\n"
		w.setPolicy("script_propose", approvals.Auto)
		w.ask(proposing(first))
		assert.Contains(t, w.card(alice).Text, fmt.Sprintf("%x", sha256.Sum256([]byte(first))))
		assert.Equal(t, []string{"Approve", "Reject"}, w.card(alice).Buttons)
		w.ask(runJob)
		assert.Contains(t, w.lastInput(), "no approved script")
		w.approve()
		w.ask(proposing(first))
		assert.Contains(t, w.lastInput(), "approved already")

		w.ask(orderFor("file_write", "path", "job", "content", second))
		w.ask(proposing(second))
		assert.Contains(t, w.card(alice).Text, "-chmod u+w \"$0\"\n+echo two")
		w.ask(orderFor("script_run", "name", "job", "args", []string{"a b", "$(id); *", "", "-c"}))
		assert.Contains(t, w.lastInput(), "<one><a b><$(id); *><><-c>")
		assert.Contains(t, w.lastInput(), "Read-only")
		w.approve()
		w.ask(runJob)
		assert.Equal(t, "two", w.lastInput())
		w.ask(orderFor("script_read", "name", "job"))
		assert.Equal(t, second, w.lastInput())
		w.ask(orderFor("script_read"))
		assert.Contains(t, w.lastInput(), "job (version ")

		storetest.Write(t, w.db, func(tx *store.Tx) error { return tx.Exec(`UPDATE scripts SET content = 'echo three'`) })
		w.ask(runJob)
		assert.Contains(t, w.lastInput(), "no longer has the hash")
	})
}

func TestScriptCallsAreBoundToTheVersionThatTheyShowed(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		w.setPolicy("script_run", approvals.Approve)
		w.ask(proposing("echo one >>ran"))
		w.approve()
		for _, order := range []string{proposing("echo two >>ran"), proposing("echo three >>ran"), runJob} {
			w.ask(order)
		}
		for _, card := range w.withButton(dm(alice), "Approve") {
			w.press(alice, card, card.Buttons[len(card.Buttons)/3*2]) // Always allow, where it is offered
		}
		assert.Contains(t, w.proposal("p3").Outcome, "no longer the approved one")
		assert.Contains(t, w.proposal("p4").Outcome, "another version")
		w.ask(runJob)
		assert.Empty(t, w.left("ran"))
		w.approve()
		assert.Equal(t, "two\n", w.left("ran"))
	})
}

func TestScriptNeedsANewApprovalForANetwork(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		w.ask(proposing(noteReach))
		w.setSandboxNetwork(true)
		w.approve()
		w.ask(runJob)
		w.ask(proposing(noteReach))
		assert.Contains(t, w.card(alice).Text, "with a network")
		w.approve()
		w.ask(runJob)
		w.setSandboxNetwork(false)
		w.ask(runJob)
		assert.Equal(t, "none\nnet\nnone\n", w.left("ran"))
	})
}
