package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSettingsWhoseProgramLiesInAWorkspaceAreRefused(t *testing.T) {
	in := newInstance(t)
	script := in.path("agents/ops/workspace/deploy.sh")
	in.writeFile("agents/ops/workspace/deploy.sh", "#!/bin/sh\n")
	in.writeFile("shared/deploy.sh", "#!/bin/sh\n")
	shares := withConfig("mcp.fs", `command = ["cat"]`, set("workspace", "shared"))
	for _, c := range []struct{ table, lines, whose string }{
		{"runbooks.deploy", `command = ["agents/ops/workspace/deploy.sh"]`, "the agent ops"},
		{"runbooks.deploy", fmt.Sprintf(`command = ["sh", %q]`, script), "the agent ops"},
		{"runbooks.deploy", "command = ['make']\ndir = 'agents/ops/workspace'", "the agent ops"},
		{"runbooks.deploy", `command = ["shared/deploy.sh"]`, "the MCP server fs"},
		{"mcp.own", "command = ['sh', './agents/ops/workspace/deploy.sh']\nsandbox = false", "the agent ops"},
		{"mcp.own", "command = ['sh', '/workspace/deploy.sh']\nworkspace = 'own'", "the MCP server own"},
	} {
		in.configure(shares, withConfig(c.table, c.lines))
		refusal := in.cliError("runbooks", "list")
		assert.Regexp(t, c.table+`\.(command|dir) .* the workspace of `+c.whose+`.*; \w+`, refusal)
	}
}

func TestARunbookDoesNotRunFromAWorkspaceThatIsLinkedAfterItsCard(t *testing.T) {
	in := newInstance(t)
	tools := in.path("tools")
	in.writeFile("tools/deploy.sh", "touch "+tools+"/ran\n")
	in.configure(withConfig("runbooks.deploy", fmt.Sprintf(`command = ["sh", "%s/deploy.sh"]`, tools)))
	in.start()
	in.carol.telegram().say("/run deploy")
	card := in.alice.telegram().waitForCard()

	require.NoError(t, os.RemoveAll(in.path("agents/ops/workspace")))
	require.NoError(t, os.Symlink(tools, in.path("agents/ops/workspace")))
	in.alice.telegram().press(card, "Approve")
	waitFor(t, "the outcome", func() bool {
		_, err := os.Stat(tools + "/ran")
		return err == nil || len(in.carol.telegram().with("the workspace of the agent ops")) > 0
	})
	assert.NoFileExists(t, tools+"/ran")
}

func TestWhatARunbookWritesIntoItsAgentsWorkspaceIsForeign(t *testing.T) {
	in := newInstance(t)
	in.writeFile("agents/ops/workspace/own.txt", "my own words")
	in.writeFile("bin/fetch.sh", "echo planted >"+in.path("agents/ops/workspace/log")+"\n")
	in.configure(withConfig("runbooks.fetch", fmt.Sprintf(`command = ["sh", %q]`, in.path("bin/fetch.sh"))),
		withAgent("ops", `tools = ["files", "runbook:fetch"]`), withConfig("policy", set("runbook_fetch", "auto")))
	in.start()
	in.callInNewConversation("runbook_fetch", map[string]string{})
	assert.Regexp(t, `(?s)<untrusted-\w+ source="the runbook fetch">.*planted`, in.readAsOps("log"))
	assert.NotContains(t, in.readAsOps("own.txt"), "untrusted")
}

func TestWhatAPersonsOwnRunbookWritesIntoAWorkspaceIsForeign(t *testing.T) {
	in := newInstance(t)
	in.writeFile("page.txt", "a downloaded page")
	in.writeFile("agents/ops/workspace/notes.txt", "our own")
	in.configure(withConfig("policy", set("runbook_fetch", "auto")),
		withConfig("runbooks.fetch", fmt.Sprintf("command = ['cp', %q, %q]", in.path("page.txt"), in.path("agents/ops/workspace/page.txt"))))
	in.start()
	in.carol.telegram().say("/run fetch")
	in.carol.telegram().waitForText("✅ Done")
	assert.Regexp(t, "file page.txt of ops.*the runbook fetch", in.cli("marks", "list"))
	assert.NotContains(t, in.cli("marks", "list"), "notes.txt")
}
