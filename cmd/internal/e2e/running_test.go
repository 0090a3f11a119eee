package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model"
	"countersign/engine/model/modeltest"
)

type runningRow struct{ ID, Command, Output string }

// withMigration defines an auto or approved runbook that prints two lines and half of a secret, and then waits.
// The function that it returns reports whether the process is alive.
func withMigration(t *testing.T, timeout, rule string) ([]option, func() bool) {
	dir := t.TempDir()
	script := `echo $$ >pid; echo step one; printf "key sk-or-v1-%s\\n" $(printf "aB3%.0s" 1 2 3 4 5 6 7 8 9 10 11 12); echo step two; printf "ghp_aB3aB3"; exec sleep 300`
	options := []option{
		withConfig("runbooks.migrate", set("dir", dir), set("timeout", timeout), `command = ["sh", "-c", '`+script+`']`),
		withConfig("policy", set("runbook_migrate", rule)), withAgent("ops", `tools = ["runbook:migrate"]`),
	}
	return options, func() bool {
		text, err := os.ReadFile(filepath.Join(dir, "pid"))
		require.NoError(t, err)
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		require.NoError(t, err)
		return syscall.Kill(pid, 0) == nil
	}
}

func (in *instance) waitForOutput(t *testing.T) (row runningRow) {
	waitFor(t, "a command's output", func() bool {
		for _, row = range cliJSON[[]runningRow](in, "runbooks", "tail") {
			return strings.Contains(row.Output, "step two")
		}
		return false
	})
	return row
}

func TestARunningRunbookCanBeWatchedAndKilled(t *testing.T) {
	options, alive := withMigration(t, "6h", "approve")
	in := start(t, options...)
	carol, alice, room := in.carol.telegram(), in.alice.telegram(), in.alice.inRocketchat(in.rc.Room())
	carolInRoom := in.carol.inRocketchat(in.rc.Room())
	alice.say("/run migrate")
	card := alice.waitForCard()
	alice.press(card, "Approve")
	in.waitForOutput(t)
	waitFor(t, "the card to say so", func() bool { return strings.Contains(alice.reread(card).Text, "kill p1") })

	alice.say("/tail p1")
	shown := alice.waitForText("step one\nkey [secret]\nstep two").Text
	assert.NotContains(t, shown, "step two\nghp_")
	assert.Contains(t, shown, "of at most 6h")
	carol.say("/tail p1")
	carol.waitForText("only its person and approvers")
	carol.say("/kill p1")
	carol.waitForText("Only an approver can kill")
	room.say("!tail p1")
	room.waitForText("not shown in a room")
	carolInRoom.say("!kill")
	carolInRoom.waitForText("p1 · (private)")
	alice.say("/stop")
	alice.waitForText("has started, and goes on")
	alice.say("/output p1")
	alice.waitForText("has not ended")
	assert.True(t, alive())

	in.bob.telegram().say("/kill t1")
	alice.waitForText("It was killed by bob")
	assert.False(t, alive())
	assert.Contains(t, in.cli("approvals", "show", "p1"), "unknown")
	assert.Len(t, in.audited("runbook.killed"), 1)
	assert.Empty(t, cliJSON[[]runningRow](in, "runbooks", "tail"))

	alice.say("/output p1")
	assert.Equal(t, "step one\nkey [secret]\nstep two\n[… its unfinished end is left out …]\n", string(alice.waitForFile().Data))
	carol.say("/output t1")
	waitFor(t, "a second refusal", func() bool { return len(carol.with("only its person and approvers")) == 2 })
	alice.say("/tail p1")
	alice.waitForText("No runbook is running for p1, which is unknown")
}

func TestAnAutoRunbookInsideARunIsKilledFromTheCLI(t *testing.T) {
	options, alive := withMigration(t, "5m", "auto")
	in := start(t, options...)
	in.model.Respond(modeltest.Sequence(modeltest.CallTool("runbook_migrate", map[string]string{}), modeltest.Say("it was cut short")))
	carol := in.carol.telegram()
	carol.say("/delegate ops migrate")
	assert.Equal(t, "r1", in.waitForOutput(t).ID)
	assert.Contains(t, in.cli("runbooks", "tail", "t1"), "key [secret]\nstep two\n")

	assert.Contains(t, in.cli("runbooks", "kill", "t1"), "Killing r1")
	carol.waitForText("It was killed by the operator")
	carol.waitForText("it was cut short")
	assert.False(t, alive())
	requests := in.model.Requests()
	assert.Contains(t, requests[len(requests)-1].LastOf(model.RoleTool).Content, "Whether this took effect is unknown")
	assert.Contains(t, in.cli("output", "t1"), "step two")
}

func TestALongAutoRunbookHoldsNoRunAndIsKilledFromTheAdminPage(t *testing.T) {
	options, alive := withMigration(t, "6h", "auto")
	in := start(t, options...)
	in.model.Respond(modeltest.Sequence(modeltest.CallTool("runbook_migrate", map[string]string{}),
		modeltest.Say("it has begun"), modeltest.Say("hello there"), modeltest.Say("it was cut short")))
	carol := in.carol.telegram()
	carol.say("migrate")
	assert.Contains(t, carol.waitForText("Running · p1").Text, "tail p1")
	carol.waitForText("it has begun")
	carol.say("hello")
	carol.waitForText("hello there")
	in.waitForOutput(t)
	carol.say("/tail r1")
	carol.waitForText("p1 is running for")

	admin := in.visitor("alice")
	page := admin.get("/").body
	assert.Contains(t, page, "key [secret]\nstep two</pre>")
	seen := regexp.MustCompile(`name="seen" value="(\d+)"`).FindStringSubmatch(page)[1]
	admin.submit("/runbooks/kill", "id=p1&seen=0")
	assert.Contains(t, admin.get("/").body, "that command has ended")
	assert.True(t, alive())
	admin.submit("/runbooks/kill", "id=p1&seen="+seen)
	carol.waitForText("It was killed by alice")
	carol.waitForText("it was cut short")
	assert.False(t, alive())
}

func TestTheLastLinesOfARunbookOutlastACrash(t *testing.T) {
	options, _ := withMigration(t, "6h", "auto")
	in := start(t, options...)
	in.writeFile("tasks/nightly.md", "---\nrun: migrate\n---\n")
	in.waitForOutput(t)
	waitFor(t, "word of its start", func() bool { return len(in.alice.toldOf("tail p1")) == 1 })
	in.kill()
	assert.Empty(t, cliJSON[[]runningRow](in, "runbooks", "tail"))

	in.start()
	waitFor(t, "the task to fail", func() bool { return strings.Contains(in.cli("task", "show", "nightly"), "failed") })
	waitFor(t, "the list to be cleared", func() bool { return len(cliJSON[[]runningRow](in, "runbooks", "tail")) == 0 })
	waitFor(t, "word of its outcome", func() bool { return len(in.alice.toldOf("task nightly: ")) == 1 })
	assert.Contains(t, in.cli("output", "nightly"), "step two")
}
