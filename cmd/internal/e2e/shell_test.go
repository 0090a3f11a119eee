package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model/modeltest"
)

func needSandbox(t *testing.T) {
	if err := exec.Command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "true").Run(); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "bubblewrap does not work: %v", err)
		t.Skip("bubblewrap does not work: ", err)
	}
}

func startWithShell(t *testing.T, lines ...string) *instance {
	needSandbox(t)
	return start(t, withAgent("ops", append([]string{`tools = ["files", "shell"]`}, lines...)...))
}

// order has the model make one call, and then repeat all that it is told.
func (in *instance) order(tool string, args any) {
	in.settle()
	asked := len(in.model.Requests())
	in.model.Respond(func(r modeltest.Request) modeltest.Response {
		if strings.HasSuffix(r.Last().Content, fmt.Sprint("go ", asked)) {
			return modeltest.CallTool(tool, args)
		}
		return modeltest.Say(r.Last().Content)
	})
	in.carol.telegram().say(fmt.Sprint("go ", asked))
}

func TestAnApprovedCommandRunsInTheSandbox(t *testing.T) {
	in := startWithShell(t)
	alice, carol := in.alice.telegram(), in.carol.telegram()
	assert.Contains(t, in.doctor(), "sandbox:ops ok")
	in.order("shell", map[string]string{"command": "test -e " + in.path("countersign.toml") + " || echo $((6*7)) apart | tee made"})
	card := alice.waitForCard()
	assert.Contains(t, card.Text, "without a network")
	assert.NoFileExists(t, in.path("agents/ops/workspace/made"))
	alice.press(card, "Approve")
	carol.waitForText("42 apart")
	assert.Equal(t, "42 apart\n", in.readFile("agents/ops/workspace/made"))
}

func TestACommandFailsAtItsTimeLimit(t *testing.T) {
	in := startWithShell(t, "[limits.sandbox]", set("time", "1s"))
	carol := in.carol.telegram()
	in.order("shell", map[string]string{"command": "sleep 60"})
	carol.waitForText("Staged as p1")
	in.cli("approvals", "approve", "p1")
	carol.waitForText("limits.sandbox.time")
	assert.Equal(t, "failed", in.proposal("p1").State)
}

func TestACommandThatACrashCutsOffIsUnknownAndHasMarkedItsFiles(t *testing.T) {
	in := startWithShell(t, "[network]", "sandbox = true")
	in.order("shell", map[string]any{"command": "echo once >>ran; sleep 60", "network": true})
	in.alice.telegram().press(in.alice.telegram().waitForCard(), "Approve")
	waitFor(t, "the command to start", func() bool {
		ran, _ := os.ReadFile(in.path("agents/ops/workspace/ran"))
		return len(ran) > 0
	})
	in.crash()
	in.carol.telegram().waitForText("Do not repeat")
	assert.Equal(t, "unknown", in.proposal("p1").State)
	assert.Equal(t, "once\n", in.readFile("agents/ops/workspace/ran"))
	in.order("file_read", map[string]string{"path": "ran"})
	in.carol.telegram().waitForText("code with a network")
}

func TestAScriptIsApprovedRunListedAndRemoved(t *testing.T) {
	in := startWithShell(t)
	alice, carol := in.alice.telegram(), in.carol.telegram()
	propose := func(id, content string) {
		in.order("script_propose", map[string]string{"name": "greet", "content": content})
		carol.waitForText("Staged as " + id)
		in.cli("approvals", "approve", id)
		carol.waitForText("script_propose call " + id)
	}
	propose("p1", `echo "<b>hello $1"`)
	in.order("script_run", map[string]any{"name": "greet", "args": []string{"walrus"}})
	carol.waitForText("hello walrus")

	listed := cliJSON[[]struct{ Name, Hash, Proposal string }](in, "scripts", "list")
	require.Len(t, listed, 1)
	assert.Equal(t, "p1", listed[0].Proposal)
	assert.Contains(t, in.cli("scripts", "show", "ops", "greet"), "hello $1")
	alice.say("/scripts ops")
	alice.waitForText("greet, version " + listed[0].Hash[:12])
	assert.Contains(t, in.cliError("scripts", "rm", "ops", "greet", "--as", "carol"), "only an approver")
	assert.Contains(t, in.cliError("scripts", "rm", "ops", "gret"), "did you mean")
	page := in.visitor("alice")
	assert.Contains(t, page.get("/agents/ops/scripts").body, "&lt;b&gt;hello $1")
	page.submit("/scripts", "agent=ops&name=greet&confirm=remove&seen=stale")
	assert.Contains(t, page.get("/agents/ops/scripts").body, "did not show")
	page.submit("/scripts", "agent=ops&name=greet&confirm=remove&seen="+listed[0].Hash)
	in.order("script_run", map[string]any{"name": "greet"})
	carol.waitForText("no approved scripts")

	propose("p2", "echo again")
	in.cli("scripts", "rm", "ops", "greet")
	assert.JSONEq(t, "[]", in.cli("scripts", "list", "--json"))
	assert.Len(t, in.audited("script.approved"), 2)
	assert.Len(t, in.audited("script.removed"), 2)
}

func TestCodeDoesNotRunBesideACredential(t *testing.T) {
	in := startWithShell(t)
	in.stop()
	in.writeFile("agents/ops/workspace/key", in.readFile("rocketchat.token"))
	require.NoError(t, os.Remove(in.path("rocketchat.token")))
	require.NoError(t, os.Symlink("agents/ops/workspace/key", in.path("rocketchat.token")))
	in.start()
	in.order("shell", map[string]string{"command": "cat key"})
	in.carol.telegram().waitForText("a folder of its own")
}
