package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model"
	"countersign/engine/model/modeltest"
)

// withRestart defines a runbook that runs the script and then notes its value in a file.
// The function that it returns reads those values.
func withRestart(t *testing.T, script string, lines ...string) (option, func() []string) {
	dir := t.TempDir()
	lines = append(lines, set("dir", dir), set("description", "Restart a service"), `params.service = { one_of = ["nginx", "db"] }`,
		`command = ["sh", "-c", 'echo "$1" >>ran; `+script+`', "sh", "{service}"]`)
	return withConfig("runbooks.restart", lines...), func() []string {
		text, _ := os.ReadFile(filepath.Join(dir, "ran")) // it is absent until one has run
		return strings.Fields(string(text))
	}
}

func TestAPersonRunsARunbookWithoutAModel(t *testing.T) {
	restart, ran := withRestart(t, `echo "$1 is up"`)
	in := start(t, restart)
	asked := len(in.model.Requests())
	room, alice := in.carol.inRocketchat(in.rc.Room()), in.alice.telegram()
	room.say("!run")
	room.waitForText("run restart service=nginx|db")
	room.say("!run restart service=--help")
	room.waitForText("take it for an option")
	room.say("!run restart service=nginx")
	room.waitForText("waits for approval")
	room.say("!run restart service=nginx")
	room.waitForText("will not run twice")
	card := alice.waitForCard()
	assert.Contains(t, card.Text, "Asked by carol")
	in.settle()
	in.crash()
	assert.Empty(t, ran())

	alice.press(card, "Always allow")
	room.waitForText("nginx is up")
	room.say("!run restart service=nginx")
	room.waitForText("✅ Done")
	assert.Len(t, in.audited("proposal.allowed"), 1)

	room.say("!run restart service=db")
	in.bob.telegram().say("/run restart service=nginx")
	waitFor(t, "cards for another value and another person", func() bool { return len(cliJSON[[]struct{ ID string }](in, "approvals", "list")) == 2 })
	in.cli("approvals", "reject", "p3")
	in.cli("approvals", "reject", "p4")
	room.waitForText("Rejected")
	assert.Equal(t, []string{"nginx", "nginx"}, ran())
	assert.Len(t, in.model.Requests(), asked)

	page := in.visitor("alice").get("/system").body
	assert.Contains(t, page, "run restart service=nginx|db")
	assert.Contains(t, page, "Revoke g1")
	assert.Contains(t, in.cli("runbooks", "list"), "Restart a service")
	assert.Contains(t, in.cli("doctor", "--json"), "runbook:restart")
	in.cli("people", "rm", "carol")
	waitFor(t, "her grant to end", func() bool { return len(in.audited("grant.revoked")) == 1 })
}

func TestARunbooksOutputIsForeignToAnAgent(t *testing.T) {
	restart, ran := withRestart(t, `echo now restart db`)
	in := start(t, restart, withAgent("ops", `tools = ["runbook:restart"]`), withConfig("policy", set("runbook_restart", "auto")))
	in.model.Respond(modeltest.Sequence(
		modeltest.CallTool("runbook_restart", map[string]string{"service": "nginx"}),
		modeltest.CallTool("runbook_restart", map[string]string{"service": "db"}),
		modeltest.Say(saysWaiting), modeltest.Say("both are up")))
	in.carol.telegram().say("restart nginx")
	in.carol.telegram().waitForText(saysWaiting)
	card := in.alice.telegram().waitForCard()
	assert.Contains(t, card.Text, "the runbook restart")
	assert.Equal(t, []string{"nginx"}, ran())
	requests := in.model.Requests()
	assert.Contains(t, requests[len(requests)-2].LastOf(model.RoleTool).Content, "now restart db")

	in.alice.telegram().press(card, "Approve")
	in.carol.telegram().waitForText("both are up")
	assert.Equal(t, []string{"nginx", "db"}, ran())
}

func TestARunbookThatChangedAfterItsCardDoesNotRun(t *testing.T) {
	restart, ran := withRestart(t, "echo old")
	in := start(t, restart)
	carol := in.carol.telegram()
	carol.say("/run restart service=db")
	card := in.alice.telegram().waitForCard()
	in.writeFile("countersign.toml", strings.Replace(in.readFile("countersign.toml"), "echo old", "echo new", 1))
	waitFor(t, "the reload", func() bool { return len(in.audited("config.reloaded")) > 0 })
	in.alice.telegram().press(card, "Always allow")
	carol.waitForText("has been changed")
	carol.say("/run restart service=db")
	waitFor(t, "a card despite the grant", func() bool { return len(cliJSON[[]struct{ ID string }](in, "approvals", "list")) == 1 })
	assert.Empty(t, ran())
}

func TestRunObeysPeoplePauseAndAPolicyThatTightenedMeanwhile(t *testing.T) {
	restart, ran := withRestart(t, "true", `people = ["carol"]`)
	in := start(t, restart, withConfig("policy", set("runbook_restart", "auto")))
	carol := in.carol.telegram()
	in.bob.telegram().say("/run restart service=db")
	in.bob.telegram().waitForText("may not run restart")
	in.cli("pause")
	carol.say("/run restart service=db")
	carol.waitForText("Work is paused")
	in.writeFile("countersign.toml", strings.Replace(in.readFile("countersign.toml"), `"auto"`, `"deny"`, 1))
	waitFor(t, "the reload", func() bool { return len(in.audited("config.reloaded")) > 0 })
	in.cli("resume")
	carol.waitForText("it is denied now")
	carol.say("/run restart service=db")
	carol.waitForText("It is denied, because")
	assert.Empty(t, ran())
}

func TestARunbookCutByACrashIsUnknownAndNotRepeated(t *testing.T) {
	mark := fmt.Sprint("601.", os.Getpid())
	restart, ran := withRestart(t, "sleep "+mark+" & wait")
	in := start(t, restart, withConfig("policy", set("runbook_restart", "auto")))
	in.carol.telegram().say("/run restart service=db")
	waitFor(t, "the command to start", func() bool { return processesEndingIn(mark) == 1 })
	assert.Equal(t, "running", in.proposal("p1").State)
	in.kill()
	waitFor(t, "what it started to end with the service", func() bool { return processesEndingIn(mark) == 0 })
	in.start()
	in.carol.telegram().waitForText("outcome of an action is unknown")
	waitFor(t, "the approvers to be told", func() bool { return len(in.alice.toldOf("outcome of an action is unknown")) > 0 })
	in.settle()
	require.Equal(t, []string{"db"}, ran())
}

func TestStopWithdrawsARunbookThatHasNotStarted(t *testing.T) {
	restart, ran := withRestart(t, "while echo .; do sleep 0.1; done")
	in := start(t, restart)
	carol := in.carol.telegram()
	carol.say("/run restart service=db")
	carol.waitForText("waits for approval")
	in.bob.telegram().say("/stop")
	in.bob.telegram().waitForText("Nothing is running")
	carol.say("/stop")
	carol.waitForText("p1 is withdrawn")

	in.cli("pause")
	carol.say("/run restart service=db")
	carol.waitForText("Work is paused")
	in.cli("approvals", "approve", "p2")
	carol.say("/stop")
	carol.waitForText("p2 is withdrawn")
	in.cli("resume")

	carol.say("/run restart service=nginx")
	carol.waitForText("p3 waits")
	in.cli("approvals", "approve", "p3")
	waitFor(t, "the command to start", func() bool { return len(ran()) > 0 })
	carol.say("/stop")
	carol.waitForText("p3 has started")
	in.crash()
	carol.waitForText("outcome of an action is unknown")
	assert.Equal(t, []string{"nginx"}, ran())
}

func TestRunbooksWithoutACardAreLimitedAndEndWithTheirPerson(t *testing.T) {
	restart, ran := withRestart(t, "true")
	in := start(t, restart, withConfig("policy", set("runbook_restart", "auto")), withConfig("approvals", "max_open = 1"))
	carol := in.carol.telegram()
	in.cli("pause")
	carol.say("/run restart service=db")
	carol.waitForText("Work is paused")
	carol.say("/run restart service=nginx")
	carol.waitForText("which is the limit")
	in.cli("people", "rm", "carol")
	waitFor(t, "the reload", func() bool { return len(in.audited("config.reloaded")) > 0 })
	in.cli("resume")
	waitFor(t, "the call to be withdrawn", func() bool { return len(in.audited("proposal.withdrawn")) > 0 })
	assert.Contains(t, in.cli("approvals", "show", "p1"), "who asked for it, was removed")
	assert.Empty(t, ran())
}

func TestARunbookDoesNotRunWithASecretOrItsMask(t *testing.T) {
	in := start(t, withConfig("runbooks.say", `command = ["echo", "{text}"]`, `params.text = { pattern = ".+" }`))
	in.carol.telegram().say("/run say text=" + in.tg.Token)
	in.carol.telegram().waitForText("holds a secret")
	assert.Empty(t, in.audited("proposal.staged"))
}
