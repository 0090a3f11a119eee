package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model/modeltest"
)

type advice struct {
	Call, File, Where, Lines string
	Approved                 int
}

func (in *instance) advice() []advice {
	return cliJSON[struct{ Advice []advice }](in, "agent", "show", "ops").Advice
}

// haveCalled has ops call a tool for carol, approves the card if it is to have one, and waits for the answer.
func (in *instance) haveCalled(name string, args map[string]string, card bool) {
	in.t.Helper()
	carol, before := in.carol.telegram(), len(in.audited("proposal.staged"))
	answers := func() int { return len(carol.with("called it")) }
	answered := answers()
	in.model.Respond(modeltest.Sequence(modeltest.CallTool(name, args), modeltest.Say("called it"), modeltest.Say("called it and saw")))
	carol.say("call " + name)
	waitFor(in.t, "the answer", func() bool { return answers() > answered })
	pending := cliJSON[[]struct{ ID string }](in, "approvals", "list")
	if !card {
		require.Len(in.t, in.audited("proposal.staged"), before, name)
		return
	}
	require.Len(in.t, pending, 1, name)
	in.cli("approvals", "approve", pending[0].ID, "--as", "alice")
	waitFor(in.t, "the outcome", func() bool { return answers() > answered+1 })
}

func TestPastedAdviceEndsTheCardsOfARunbookAndAnMCPTool(t *testing.T) {
	server := newCRM(t)
	server.offer("get_deal", "Shows a deal.")
	in := start(t,
		withConfig("mcp.crm", set("url", server.url), `read_only = ["lead"]`),
		withConfig("runbooks.logs", `command = ["echo", "pool exhausted"]`),
		withAgent("ops", `tools = ["mcp:crm", "runbook:logs"]`))
	none := map[string]string{}
	for _, name := range []string{"runbook_logs", "crm__get_deal", "runbook_logs", "crm__get_deal", "runbook_logs"} {
		in.haveCalled(name, none, true)
	}
	given := in.advice()
	require.Equal(t, []advice{
		{"The runbook logs", "countersign.toml", "Add this line under [runbooks.logs], in place of any read_only there.", "read_only = true", 3},
		{"Calls of crm__get_deal", "countersign.toml", "Replace read_only under [mcp.crm].", `read_only = ["lead", "get_deal"]`, 2},
	}, given)
	assert.Regexp(t, `(?s)The runbook logs: approved 3 times.*\n\nread_only = true\n\nYou vouch`, in.cli("agent", "show", "ops"))

	in.reloads(func() {
		in.writeFile("agents/audit/agent.toml", "tools = ['runbook:logs']\n[[rules]]\ntool = 'runbook_logs'\napprovers = ['bob']\n")
	})
	assert.Equal(t, given[1:], in.advice(), "the line would free a call that another agent's rule leaves to bob")
	in.reloads(func() { in.writeFile("agents/audit/agent.toml", "[policy]\nrunbook_logs = 'approve'\n") })
	assert.Equal(t, given, in.advice())

	in.reloads(func() {
		pasting := strings.NewReplacer("[runbooks.logs]\n", "[runbooks.logs]\n"+given[0].Lines+"\n", `read_only = ["lead"]`, given[1].Lines)
		in.writeFile("countersign.toml", pasting.Replace(in.readFile("countersign.toml")))
	})
	in.haveCalled("runbook_logs", none, false)
	in.haveCalled("crm__get_deal", none, false)
	assert.EqualValues(t, 3, server.calls.Load())
	assert.Empty(t, in.advice())
}

func TestTheCLIRefusesASecondActivation(t *testing.T) {
	in := start(t)
	in.reloads(func() { in.cli("agent", "add", "scribe") })
	in.cli("agent", "activate", "scribe")
	assert.Contains(t, in.cliError("agent", "activate", "scribe"), "proposed already, as p1")
}
