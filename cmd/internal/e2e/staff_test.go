package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/engine/control"
	"countersign/engine/model"
	"countersign/engine/model/modeltest"
	"countersign/engine/modules/agents"
)

// asScribe answers probes, and for the agent scribe. It leaves other requests to next.
func asScribe(next func(modeltest.Request) modeltest.Response) func(modeltest.Request) modeltest.Response {
	return func(r modeltest.Request) modeltest.Response {
		switch {
		case strings.Contains(r.Last().Content, "Call the tool ping"):
			return modeltest.CallTool("ping", map[string]string{})
		case !strings.Contains(string(r.Body), "You are the agent scribe."):
			return next(r)
		case r.Last().Role == model.RoleTool:
			return modeltest.Say("I have noted it")
		}
		return modeltest.CallTool("file_write", map[string]string{"path": "notes.md", "content": "noted"})
	}
}

func TestAManagerCreatesAnAgentTriesItAndGetsItActivatedByAButton(t *testing.T) {
	in := start(t, withAgent("ops", "tools = ['agents']"))
	in.model.Respond(asScribe(modeltest.Sequence(
		modeltest.CallTool("agent_create", map[string]string{"id": "scribe", "identity": "You take notes."}),
		modeltest.CallTool("agent_trial", map[string]string{"id": "scribe", "prompt": "Note this."}), modeltest.Say("it is on trial"),
		modeltest.CallTool("agent_activate", map[string]string{"id": "scribe"}), modeltest.Say(saysWaiting), modeltest.Say("scribe is hired"))))
	carol, alice := in.carol.rocketchat(), in.alice.telegram()
	carol.say("!delegate ops hire a scribe")
	card := alice.waitForCard()
	for _, want := range []string{"Activate the agent scribe", "would have written: Write notes.md", "Checks passed", "You take notes."} {
		assert.Contains(t, card.Text, want)
	}
	assert.NoFileExists(t, in.path("agents/scribe/workspace/notes.md"))
	assert.Equal(t, "draft", cliJSON[control.Status](in, "status").Agents[1].State)
	carol.waitForText(saysWaiting)

	in.settle()
	in.crash()
	alice.press(card, "Approve")
	carol.waitForText("scribe is hired")
	carol.say("!delegate scribe note this")
	carol.waitForText("I have noted it")
	assert.Equal(t, "noted", in.readFile("agents/scribe/workspace/notes.md"))
	assert.Len(t, in.audited("agent.activated"), 1)
}

func TestAnOperatorAddsTriesAndActivatesAnAgent(t *testing.T) {
	in := start(t)
	in.model.Respond(asScribe(echo))
	assert.Contains(t, in.cliError("agent", "add", "scribe", "--profile", "reseacher"), `did you mean "researcher"`)
	assert.Contains(t, in.cliError("agent", "add", "ops"), "already")
	in.cli("agent", "add", "scribe", "--profile", "researcher")
	assert.Contains(t, in.cli("agent", "trial", "scribe", "note", "this"), "would have written")
	assert.Contains(t, in.doctor(), "draft:scribe warn")

	in.cli("agent", "activate", "scribe")
	assert.Contains(t, in.cli("approvals", "show", "p1"), "Trial of scribe")
	page := in.visitor("alice")
	assert.Contains(t, page.get("/proposals/p1").body, "A call by hand of")
	page.submit("/agents/scribe", "action=activate")
	assert.Regexp(t, `role="alert">[^<]*p1`, page.get("/agents/scribe").body, "a second proposal is refused, and names the first")
	assert.Len(t, in.audited("proposal.staged"), 1)
	in.cli("approvals", "approve", "p1")
	waitFor(t, "the activation", func() bool { return cliJSON[[]control.AgentStatus](in, "agent", "list")[1].State == "active" })

	in.cli("task", "add", "scribe", "note this")
	waitFor(t, "its run", func() bool { return cliJSON[agents.Report](in, "agent", "show", "scribe").Record.Runs == 1 })
	for _, shown := range []string{in.cli("agent", "show", "scribe"), page.get("/agents/scribe").body + page.get("/agents/scribe/files").body} {
		assert.Contains(t, shown, "0 of 1 (0%)")
		assert.Contains(t, shown, "would have written")
	}

	in.writeFile("agents/scribe/.versions/1-Soul.md", "An earlier soul.")
	page.submit("/agents/scribe", "action=restore&version=1")
	assert.Equal(t, "An earlier soul.", in.readFile("agents/scribe/Soul.md"))
	assert.Contains(t, page.get("/agents/scribe/files").body, "has changed since this trial")
	in.cli("agent", "restore", "scribe", "2")
	assert.Contains(t, in.readFile("agents/scribe/Soul.md"), "Be careful")
}
