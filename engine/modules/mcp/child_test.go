package mcp

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/tool"
)

// TestMain lets the test binary be a server on stdio.
func TestMain(m *testing.M) {
	if os.Getenv("BE_A_SERVER") == "" {
		os.Exit(m.Run())
	}
	server := sdk.NewServer(&sdk.Implementation{Name: "child"}, nil)
	for name, do := range map[string]func(*sdk.CallToolRequest) any{
		"env":    func(*sdk.CallToolRequest) any { return slices.Sorted(slices.Values(os.Environ())) },
		"offers": func(r *sdk.CallToolRequest) any { return r.Session.InitializeParams().Capabilities },
		"spawn":  func(*sdk.CallToolRequest) any { return exec.Command("sleep", os.Args[1]).Start() },
		"die": func(*sdk.CallToolRequest) any {
			fmt.Fprintln(os.Stderr, "cannot use", os.Getenv("TOKEN"))
			os.Exit(3)
			return nil
		},
	} {
		server.AddTool(&sdk.Tool{Name: name, InputSchema: map[string]any{"type": "object"}}, func(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{StructuredContent: map[string]any{"is": do(r)}}, nil
		})
	}
	extra, _ := strconv.Atoi(os.Getenv("BE_A_SERVER")) // any other text means none
	for i := range extra {
		schema := json.RawMessage(`{"type":"object","properties":{"id":{"type":"integer"},"text":{"type":"string","description":"What to write."}}}`)
		server.AddTool(&sdk.Tool{Name: fmt.Sprint("t", i), Description: strings.Repeat("Does its part. ", 20), InputSchema: schema}, nil)
	}
	_ = server.Run(context.Background(), &sdk.StdioTransport{}) // it ends with its input
}

// newMark returns a time to sleep for, by which a process can be told from all others.
func newMark() string { return fmt.Sprint("600.", rand.Int64()) }

func childConfig(mark string, sandboxed bool) string {
	program, _ := os.Executable() // a start would fail
	return fmt.Sprintf("mcp.kid = { command = [%q, %q], sandbox = %t, env = { BE_A_SERVER = 'plainly', TOKEN = 'secret:key' } }\n", program, mark, sandboxed)
}

func inBothPlaces(t *testing.T, test func(t *testing.T, w *world, mark string, sandboxed bool)) {
	t.Run("host", func(t *testing.T) { test(t, newWorld(t), newMark(), false) })
	t.Run("sandbox", func(t *testing.T) {
		needSandbox(t)
		test(t, newWorld(t), newMark(), true)
	})
}

func TestAServerPrintsHelloAndBlocks(t *testing.T) {
	inBothPlaces(t, func(t *testing.T, w *world, mark string, sandboxed bool) {
		// Each failure asks for the grace once.
		var failures atomic.Int32
		w.firstDelay, w.longestDelay, w.grace = time.Millisecond, time.Millisecond, func() time.Duration { failures.Add(1); return 0 }
		c := w.configure("%smcp.bad = { command = ['sh', '-c', 'echo hello; exec sleep $0', %q], sandbox = %t }", childConfig("other", sandboxed), mark, sandboxed)
		assert.ErrorContains(t, w.Connect(t.Context(), "mcp:bad"), "not MCP")
		for deadline := time.Now().Add(5 * time.Minute); failures.Load() <= 50; {
			// A look that spans two tries could see one child of each.
			before, seen := failures.Load(), processes(mark)
			require.True(t, seen <= 1 || failures.Load() != before, "%d children at once", seen)
			require.True(t, time.Now().Before(deadline), "it is not retried")
		}
		assert.Contains(t, w.text("kid__env", `{}`), "plainly")
		assert.Contains(t, w.checks(c, true, "bad"), `{"check":"mcp:bad","status":"fail","detail":"It wrote something that is not MCP`)
		assert.Len(t, w.notices(), 1)
		w.stop()
		assert.Zero(t, processes(mark))
	})
}

func TestASilentServerIsGivenUpAtItsLimit(t *testing.T) {
	w, mark := newWorld(t), newMark()
	c, err := w.parse(fmt.Sprintf("mcp.mute = { command = ['sh', '-c', 'exec sleep $0', %q], sandbox = false, start_timeout = '1s' }", mark))
	require.NoError(t, err)
	assert.Contains(t, w.checks(c, false, "mute"), "It did not answer within 1s.")
	assert.Zero(t, processes(mark))
}

func TestAChildGetsOnlyItsOwnAndLeavesNothing(t *testing.T) {
	t.Setenv("OURS", "private")
	inBothPlaces(t, func(t *testing.T, w *world, mark string, sandboxed bool) {
		c := w.configure("%s", childConfig(mark, sandboxed))
		assert.Contains(t, w.checks(c, true, "kid"), "It starts when it is needed")
		assert.Zero(t, processes(mark))
		env := w.text("kid__env", `{}`)
		assert.NotContains(t, env, "OURS")
		assert.Contains(t, env, "TOKEN=first-token-value")
		assert.Regexp(t, `BE_A_SERVER=plainly.*TOKEN=\[secret\]`, w.db.Secrets.Scrub(env))
		assert.NotRegexp(t, "listChanged|sampling|elicitation", w.text("kid__offers", `{}`))

		w.vault["key"] = "second-token-value"
		w.configure("%s", childConfig(mark, sandboxed))
		assert.Contains(t, w.text("kid__env", `{}`), "TOKEN=second-token-value")
		assert.Equal(t, 1, processes(mark))
		w.text("kid__spawn", `{}`)
		w.stop()
		eventually(t, "the end of what it started", func() bool { return processes(mark) == 0 })
	})
}

func TestAChildThatDiesInACallIsUnknownAndComesBack(t *testing.T) {
	inBothPlaces(t, func(t *testing.T, w *world, mark string, sandboxed bool) {
		w.firstDelay = time.Hour
		w.configure("%s", childConfig(mark, sandboxed))
		_, err := w.call("kid__die", `{}`)
		assert.ErrorIs(t, err, tool.ErrUnknown)
		eventually(t, "its state", func() bool { return w.state("kid").State == stateDegraded })
		assert.Equal(t, "It ended (exit status 3).", w.state("kid").Cause)
		assert.Equal(t, "cannot use [secret]", w.state("kid").Output)
		w.text("kid__env", `{}`)
		assert.Equal(t, stateOK, w.state("kid").State)
	})
}

// greeting is a shell script that plays a server with one tool, up to its first listing.
const greeting = `answer() { read -r _; echo "{\"jsonrpc\":\"2.0\",\"id\":$1,\"result\":$2}"; }
	tools='{"tools":[{"name":"t","inputSchema":{}}]}'
	answer 1 '{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{}}'; read -r _; answer 2 "$tools"; `

func TestAChildThatStopsReadingHoldsNoCallForGood(t *testing.T) {
	w, mark := newWorld(t), newMark()
	w.firstDelay = time.Hour
	w.configure("mcp.deaf = { command = ['sh', '-c', %q, %q], sandbox = false, timeout = '1s' }", greeting+`answer 3 "$tools"; exec sleep $0`, mark)
	_, err := w.call("deaf__t", `{"text":"`+strings.Repeat("x", 1<<20)+`"}`)
	assert.ErrorIs(t, err, tool.ErrUnknown)
	eventually(t, "its end", func() bool { return w.state("deaf").State == stateDegraded && processes(mark) == 0 })
}

func TestAChildThatKeepsCrashingIsNotCalledWell(t *testing.T) {
	w := newWorld(t)
	var crashes atomic.Int32
	w.firstDelay, w.longestDelay = time.Millisecond, time.Millisecond
	w.grace = func() time.Duration { return time.Duration(3-crashes.Add(1)) * time.Hour }
	w.configure("mcp.frail = { command = ['sh', '-c', %q], sandbox = false }", greeting)
	require.NoError(t, w.Connect(t.Context(), "mcp:frail"))
	eventually(t, "ten crashes", func() bool { return crashes.Load() > 10 })
	assert.Len(t, w.notices(), 1)
	assert.Len(t, w.audited("mcp.failed"), 2)
}

func TestAMissingProgramIsBlockedUntilTheSettingsAreMended(t *testing.T) {
	w := newWorld(t)
	w.firstDelay = time.Hour
	w.configure("mcp.kid.command = ['bin/absent']")
	assert.ErrorContains(t, w.Connect(t.Context(), "mcp:kid"), "there is no program "+filepath.Join(w.home, "bin/absent"))
	assert.Equal(t, stateBlocked, w.state("kid").State)
	w.configure("%s", childConfig("mended", false))
	eventually(t, "its recovery", func() bool { return len(w.notices()) == 2 })
}

func exerciseEverything(t *testing.T, w *world) {
	assert.Equal(t, "Echo: hi", w.text("all__echo", `{"message":"hi"}`))
	assert.Contains(t, w.text("all__get-sum", `{"a":2,"b":3}`), "5")
	assert.Contains(t, w.text("all__get-structured-content", `{"location":"Chicago"}`), "temperature")
	assert.Contains(t, w.text("all__get-resource-links", `{"count":2}`), "[Resource demo://")
	result, err := w.call("all__get-tiny-image", `{}`)
	require.NoError(t, err)
	require.Len(t, result.Images, 1)
	assert.Equal(t, "\x89PNG", string(result.Images[0][:4]))
	assert.Empty(t, w.state("all").LeftOut)
	for _, absent := range []string{"get-roots-list", "trigger-sampling-request", "trigger-elicitation-request"} {
		_, err := w.find("all__" + absent)
		assert.Error(t, err, "it has %s only for a client that offers that", absent)
	}
}

func TestEverythingOnStdio(t *testing.T) {
	needSandbox(t)
	dir, script := referenceServer(t, "everything")
	w := newWorld(t)
	w.configure("mcp.all = { command = ['node', %q, 'stdio'], paths = [%q], env.TOKEN = 'secret:key', start_timeout = '2m' }", script, dir)
	exerciseEverything(t, w)
	var env map[string]string
	require.NoError(t, json.Unmarshal([]byte(w.text("all__get-env", `{}`)), &env))
	assert.Subset(t, []string{"HOME", "LANG", "PATH", "PWD", "SHLVL", "TOKEN"}, slices.Collect(maps.Keys(env)))
	assert.Equal(t, "first-token-value", env["TOKEN"])
}

func TestEverythingOverHTTP(t *testing.T) {
	_, script := referenceServer(t, "everything")
	// By itself it would listen on every interface.
	const onLoopback = `data:text/javascript,import net from "node:net"; const listen = net.Server.prototype.listen;
		net.Server.prototype.listen = function () { return listen.call(this, 0, "127.0.0.1", () => console.error("port", this.address().port)) }`
	cmd := exec.CommandContext(t.Context(), "node", "--import", onLoopback, script, "streamableHttp")
	cmd.Env = []string{}
	log, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it has been killed
	var port int
	for lines := bufio.NewScanner(log); port == 0 && lines.Scan(); {
		_, _ = fmt.Sscanf(lines.Text(), "port %d", &port) // other lines leave it 0
	}
	require.NotZero(t, port)
	w := newWorld(t)
	w.configure("mcp.all.url = 'http://127.0.0.1:%d/mcp'", port)
	exerciseEverything(t, w)
}

func TestFilesystemSeesOnlyWhatItIsGiven(t *testing.T) {
	needSandbox(t)
	dir, script := referenceServer(t, "filesystem")
	w := newWorld(t)
	require.NoError(t, os.Mkdir(filepath.Join(w.home, "docs"), 0o700))
	for _, name := range []string{"docs/guide", "master.key"} {
		require.NoError(t, os.WriteFile(filepath.Join(w.home, name), []byte("text of "+name), 0o600))
	}
	// The server itself would allow the whole home, so each refusal is the sandbox's.
	c := w.configure("mcp.fs = { command = ['node', %q, '/workspace', './'], paths = [%q, 'docs'], workspace = 'data/fs', start_timeout = '2m' }", script, dir)
	assert.Contains(t, w.checks(c, false, "fs"), "It answers")
	assert.NoDirExists(t, filepath.Join(w.home, "data"), "after doctor")

	assert.Equal(t, "text of docs/guide", w.text("fs__read_text_file", fmt.Sprintf(`{"path":"%s/docs/guide"}`, w.home)))
	w.text("fs__write_file", `{"path":"/workspace/note","content":"kept"}`)
	assert.FileExists(t, filepath.Join(w.home, "data/fs/note"))
	_, err := w.call("fs__write_file", fmt.Sprintf(`{"path":"%s/docs/new","content":"x"}`, w.home))
	assert.ErrorContains(t, err, "EROFS")
	_, err = w.call("fs__read_text_file", fmt.Sprintf(`{"path":"%s/master.key"}`, w.home))
	assert.ErrorContains(t, err, "ENOENT")
}

// BenchmarkCall includes the listing that comes before each call.
func BenchmarkCall(b *testing.B) {
	for _, extra := range []int{0, 196} {
		b.Run(fmt.Sprint(extra+4, " tools"), func(b *testing.B) {
			w := newWorld(b)
			w.configure("%s", strings.Replace(childConfig("benchmark", false), "plainly", fmt.Sprint(extra), 1))
			call, _ := w.freeze("kid__offers", `{}`)
			for b.Loop() {
				_, err := w.run(b.Context(), "kid", "kid__offers", call)
				require.NoError(b, err)
			}
		})
	}
}
