package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/engine/model/modeltest"
)

func TestAnAgentLooksAroundUnaskedAndEveryListingSaysWhy(t *testing.T) {
	server := newCRM(t)
	server.offer("get_deal", "Shows a deal.")
	server.offer("purge", "Deletes all leads.")
	in := start(t,
		withConfig("mcp.crm", set("url", server.url), `read_only = ["lead", "serch_*"]`),
		withConfig("runbooks.logs", `command = ["echo", "pool exhausted"]`, "read_only = true"),
		withAgent("ops", `tools = ["mcp:crm", "runbook:logs"]`))
	none := map[string]string{}
	in.model.Respond(modeltest.Sequence(modeltest.CallTool("runbook_logs", none), modeltest.CallTool("crm__lead", none), modeltest.Say("looked around")))
	carol := in.carol.telegram()
	carol.say("what is wrong?")
	waitFor(t, "the answer", func() bool { return len(carol.with("looked around")) > 0 })
	assert.EqualValues(t, 1, server.calls.Load())
	assert.Empty(t, in.audited("proposal.staged"))

	assert.Regexp(t, `(?s)runbook_logs \(read-only\) done.*crm__lead \(read-only\) done`, in.cli("runs", "show", "r1"))
	assert.Contains(t, in.cli("runbooks", "list"), "(read-only)")
	assert.Regexp(t, `(?s)crm__lead +\(read-only\) Looks.*crm__purge +Deletes.*read_only = \["lead", "serch_\*", "get_deal"\]`, in.cli("mcp", "tools", "crm"))
	assert.Contains(t, in.doctor(), "mcp:crm:read_only warn")
	visitor := in.visitor()
	for path, want := range map[string]string{"/system": "Read-only: <code>lead</code>", "/system?runbooks": ">read-only<", "/runs/r1": ">read-only<", "/history/audit": "read_only"} {
		assert.Contains(t, visitor.get(path).body, want, path)
	}
}
