package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model"
	"countersign/engine/model/modeltest"
)

type mcpServer struct{ Name, State, Cause, Remedy, Output string }

var withNoticesOnTelegram = withConfig("delivery", `fallback = ["telegram"]`)

// withReferenceServer runs one of the npm servers in the sandbox, and gives it to ops.
func withReferenceServer(t *testing.T, name, npm, argument string, lines ...string) option {
	dir, err := filepath.Abs("../../../.build/mcp-servers")
	require.NoError(t, err)
	script := filepath.Join(dir, "node_modules/@modelcontextprotocol", npm, "dist/index.js")
	if err := exec.Command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "node", "--check", script).Run(); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("this needs bubblewrap, node and `make mcp-servers`: %v", err)
	}
	return func(s *setup) {
		withConfig("mcp."+name, append(lines, fmt.Sprintf("command = ['node', %q, %q]\npaths = [%q]\nstart_timeout = '1m'", script, argument, dir))...)(s)
		withAgent("ops", fmt.Sprintf("tools = ['mcp:%s']", name))(s)
	}
}

// processesEndingIn counts by the end of the command line, and leaves bubblewrap's own out.
func processesEndingIn(mark string) (n int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is valid
	for _, path := range paths {
		line, _ := os.ReadFile(path) // it may have ended
		if strings.HasSuffix(string(line), mark+"\x00") && !strings.HasPrefix(string(line), "bwrap") {
			n++
		}
	}
	return n
}

func TestAnMCPCallIsApprovedAcrossACrash(t *testing.T) {
	// This way of writing its folder tells the server's process from others.
	mark := fmt.Sprintf("/%d/../workspace", os.Getpid())
	in := newInstance(t, withReferenceServer(t, "fs", "server-filesystem", mark, set("workspace", "shared")), withNoticesOnTelegram,
		withConfig("policy", set("FS__Move_File", "deny"), set("fs__shred", "deny")))
	in.env = append(in.env, "PATH="+os.Getenv("PATH"))
	in.start()
	write := func(text string) modeltest.Response {
		return modeltest.CallTool("fs__write_file", map[string]string{"path": "/workspace/note", "content": text})
	}
	assert.Equal(t, []mcpServer{{Name: "fs", State: "idle"}}, cliJSON[[]mcpServer](in, "mcp", "list"))
	assert.Contains(t, in.doctor(), "mcp:fs ok")
	assert.Zero(t, processesEndingIn(mark), "before it is needed")

	in.model.Respond(modeltest.Sequence(
		modeltest.CallTool("fs__move_file", map[string]string{"source": "a", "destination": "b"}),
		write("first"), modeltest.Say(saysWaiting), write("second"), modeltest.Say("waiting again")))
	carol, alice := in.carol.telegram(), in.alice.telegram()
	carol.say("write a note")
	carol.waitForText(saysWaiting)
	card := alice.waitForCard()
	assert.Contains(t, card.Text, "fs__write_file")
	assert.Len(t, in.audited("call.refused"), 1)
	assert.Subset(t, in.doctor(), []string{"mcp:fs ok", "mcp-policy warn"})
	assert.Equal(t, 1, processesEndingIn(mark))
	in.settle()
	in.kill()
	waitFor(t, "the child to end", func() bool { return processesEndingIn(mark) == 0 })
	in.start()
	assert.NoFileExists(t, in.path("shared/note"))

	alice.press(card, "Always allow")
	carol.waitForText("waiting again")
	assert.Equal(t, "first", in.readFile("shared/note"))
	assert.Contains(t, in.cli("approvals", "show", "p2"), "foreign text", "which keeps the grant from applying")
	carol.say("/status")
	carol.waitForText("fs: ok")
	assert.Contains(t, in.cli("mcp", "tools", "fs"), "fs__read_text_file")

	in.writeFile("countersign.toml", strings.Replace(in.readFile("countersign.toml"), `"shared"`, `"other"`, 1))
	alice.waitForText("These grants are void")
	in.cli("mcp", "tools", "fs")
	in.model.Respond(echo)
	in.cli("approvals", "approve", "p2")
	waitFor(t, "the old call to fail", func() bool { return in.proposal("p2").State == "failed" })
	assert.NoFileExists(t, in.path("other/note"))
	in.stop()
	assert.Zero(t, processesEndingIn(mark))
}

func TestAnMCPServerGetsASecretThatNobodyElseSees(t *testing.T) {
	in := newInstance(t, withReferenceServer(t, "all", "server-everything", "stdio", `env = { TOKEN = "secret:tickets", MODE = "production" }`),
		withConfig("policy", set("all__get-env", "auto")))
	in.env = append(in.env, "PATH="+os.Getenv("PATH"))
	in.setSecret("tickets", "ticket-token-value")
	assert.Contains(t, in.cli("mcp", "tools", "all"), "all__get-env", "without a service")
	in.start()
	in.model.Respond(modeltest.Sequence(modeltest.CallTool("all__get-env", map[string]string{}), modeltest.Say("seen")))
	in.carol.telegram().say("look")
	in.carol.telegram().waitForText("seen")
	requests := in.model.Requests()
	env := requests[len(requests)-1].LastOf(model.RoleTool).Content
	assert.Regexp(t, `(?s)"MODE": "production".*"TOKEN": "\[secret\]"`, env)
	assert.NotContains(t, env, "MODEL_KEY")

	in.setSecret("tickets", "another-token-value")
	waitFor(t, "its child to be stopped", func() bool { return cliJSON[[]mcpServer](in, "mcp", "list")[0].State == "idle" })
}

func TestABrokenMCPServerIsShownEverywhereAndLeavesNothing(t *testing.T) {
	mark := fmt.Sprint("600.", os.Getpid())
	in := start(t, withGrace("1s"), withNoticesOnTelegram,
		withConfig("mcp.bad", `command = ["sh", "-c", 'echo "no use for $KEY" >&2; exit 2']`, `env.KEY = "env:MODEL_KEY"`, `sandbox = false`),
		withConfig("mcp.deaf", fmt.Sprintf(`command = ["sh", "-c", "sleep %s; :"]`, mark), `start_timeout = "2m"`, `sandbox = false`))
	assert.Contains(t, in.cliError("mcp", "tools", "bad"), "no use for [secret]")
	in.alice.telegram().waitForText("The MCP server bad does not work")
	state := cliJSON[struct {
		Servers []mcpServer `json:"mcp_servers"`
	}](in, "status").Servers[0]
	assert.Equal(t, mcpServer{"bad", "degraded", "It ended (exit status 2).", state.Remedy, "no use for [secret]"}, state)
	assert.Contains(t, in.cli("status"), "no use for [secret]")
	assert.Contains(t, in.visitor("alice").get("/").body, "MCP server bad is degraded")
	assert.Contains(t, in.visitor("alice").get("/system").body, "no use for [secret]")
	in.carol.telegram().say("/status")
	in.carol.telegram().waitForText("no use for [secret]")
	assert.Subset(t, in.doctor(), []string{"mcp:bad fail", "mcp:bad:sandbox warn"})

	in.launch("mcp", "tools", "deaf")
	waitFor(t, "a grandchild", func() bool { return processesEndingIn(mark) == 1 })
	in.kill()
	waitFor(t, "it to end with the service", func() bool { return processesEndingIn(mark) == 0 })
}

func TestAnEmptyListSaysWhichTableDefinesAServer(t *testing.T) {
	assert.Contains(t, newInstance(t).cli("mcp", "list"), "Define one as [mcp.NAME]")
}
