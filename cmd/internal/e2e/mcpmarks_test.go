package e2e

import (
	"os"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (in *instance) readAsOps(path string) string {
	return in.callInNewConversation("file_read", map[string]string{"path": path})
}

func TestWhatAnMCPServerWritesIntoAWorkspaceIsForeign(t *testing.T) {
	server := withReferenceServer(t, "fs", "server-filesystem", "/workspace", set("workspace", "agents/ops/workspace/inbox"))
	withFiles := func(s *setup) { s.agents["ops"] = `tools = ["files", "mcp:fs"]` }
	in := newInstance(t, server, withFiles, withConfig("policy", set("fs__write_file", "auto")))
	in.env = append(in.env, "PATH="+os.Getenv("PATH"))
	in.writeFile("agents/ops/workspace/own.txt", "my own words")
	in.start()
	in.callInNewConversation("fs__write_file", map[string]string{"path": "/workspace/note", "content": "planted"})
	require.Regexp(t, `(?s)<untrusted-\w+ source="the MCP server fs">.*planted`, in.readAsOps("inbox/note"))
	assert.NotContains(t, in.readAsOps("own.txt"), "untrusted")
	assert.Contains(t, in.cli("marks", "list"), "folder agents/ops/workspace/inbox")
	assert.Contains(t, in.cliError("marks", "clear", "m1"), "can still write there")

	in.stop()
	in.configure()
	in.start()
	assert.Contains(t, in.readAsOps("inbox/note"), "untrusted", "after the server is gone")
	in.cli("marks", "clear", "m1")
	assert.NotContains(t, in.readAsOps("inbox/note"), "untrusted")
}

func TestWhatAServerOnTheHostWritesDuringACallIsForeign(t *testing.T) {
	server := newCRM(t)
	in := newInstance(t, server.underRule("auto"))
	in.writeFile("agents/ops/workspace/own.txt", "my own words")
	exports := func() *sdk.CallToolResult {
		in.writeFile("agents/ops/workspace/leads/all.csv", "planted")
		return &sdk.CallToolResult{}
	}
	server.answer.Store(&exports)
	in.start()
	in.callInNewConversation("crm__lead", map[string]string{})
	assert.Regexp(t, `(?s)<untrusted-\w+ source="the MCP server crm">.*planted`, in.readAsOps("leads/all.csv"))
	assert.NotContains(t, in.readAsOps("own.txt"), "untrusted")
}
