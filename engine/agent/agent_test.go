package agent_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/internal/toolbox"
	"countersign/engine/tool"
)

type files = map[string]string

func load(t *testing.T, content files) ([]*agent.Agent, error) {
	dir := t.TempDir()
	for name, text := range content {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	return agent.LoadAll(dir, agent.Context{
		People: []string{"alice", "bob"},
		Limits: agent.DefaultLimits(),
		Toolsets: []toolbox.Set{
			{Set: tool.Set{Name: "files", Tools: []tool.Tool{{Name: "file_write"}}}, Default: true},
			{Set: tool.Set{Name: "web"}, Default: true},
			{Set: tool.Set{Name: "tickets"}},
		},
	})
}

func TestAnEmptyAgentHasTheDefaults(t *testing.T) {
	agents, err := load(t, files{"ops/agent.toml": "", "README.md": "", ".git/HEAD": ""})
	require.NoError(t, err)
	require.Len(t, agents, 1)
	assert.Equal(t, agent.Settings{Tools: []string{"files", "web"}, Parallel: 4, MaxContextTokens: 64_000, Limits: agent.DefaultLimits(), Network: agent.Network{Search: true}}, agents[0].Settings)
}

func TestFilesAreReadAsEditorsSaveThem(t *testing.T) {
	agents, err := load(t, files{
		"Ops/Agent.TOML":  "\ufeffTools = 'Files'\r\npeople = ['Alice']\r\n[Policy]\r\nFILE_WRITE = 'Deny'\r\n[limits]\r\nsteps = 3\r\n",
		"Ops/identity.md": "\ufeffOne.\r\nTwo.\r\n",
		"Ops/SOUL.md":     "Calm.",
	})
	require.NoError(t, err)
	a, limits := agents[0], agent.DefaultLimits()
	limits.Steps = 3
	assert.Equal(t, []string{"ops", "One.\nTwo.", "Calm."}, []string{a.ID, a.Identity, a.Soul})
	assert.Equal(t, agent.Settings{
		Tools: []string{"files"}, People: []string{"alice"}, Parallel: 4, MaxContextTokens: 64_000,
		Policy: approvals.Policy{"file_write": approvals.Deny}, Limits: limits, Network: agent.Network{Search: true},
	}, a.Settings)
}

func TestEmptyListsMeanNone(t *testing.T) {
	agents, err := load(t, files{"closed/agent.toml": "tools = []\npeople = []", "open/agent.toml": ""})
	require.NoError(t, err)
	assert.Empty(t, agents[0].Tools)
	registry := agent.Registry{Agents: agents}
	_, err = registry.For("alice", "closed")
	assert.ErrorContains(t, err, "alice may not use the agent closed")
	_, err = registry.For("", "closed")
	assert.NoError(t, err, "the operator")
	_, err = registry.For("alice", "OPEN")
	assert.NoError(t, err)
	_, err = registry.For("alice", "opne")
	assert.ErrorContains(t, err, `did you mean "open"?`)
}

func TestMistakesInSettings(t *testing.T) {
	for text, want := range map[string]string{
		`tools = ["file"]`:                    `1: tools names the unknown toolset "file"; did you mean "files"?`,
		`people = ["@alice"]`:                 `1: people names the unknown person "@alice"; did you mean "alice"?`,
		`parallel = 0`:                        `1: parallel must be from 1 to 1024`,
		`max_context_tokens = 64`:             `1: max_context_tokens must be at least 1000`,
		`model = "a/b:online"`:                `1: model has ":online"`,
		`allow_hosts = ["https://a.example"]`: `1: allow_hosts: "https://a.example" must be one host`,
		`allow_hosts = "a.example,b.example"`: `1: allow_hosts: "a.example,b.example"`,
		`file_write = "deny"`:                 `1: file_write is not a setting here; move it under [policy]`,
		`steps = 3`:                           `1: steps is not a setting here; move it under [limits]`,
		"[policy]\nfile_wirte = 'deny'":       `2: policy.file_wirte names no tool; did you mean "file_write"?`,
		"[policy]\nfile_write = 'ask'":        `2: policy.file_write: "ask" is not a policy`,
		"[policy]\ntools = ['files']":         `2: policy.tools is not a setting of this table; move it above`,
		"[limits]\nsteps = 0":                 `2: limits.steps must be at least 1`,
	} {
		_, err := load(t, files{"ops/agent.toml": text})
		assert.ErrorContains(t, err, "ops/agent.toml:"+want)
	}
}

func TestMistakesInFoldersLeaveTheOtherAgents(t *testing.T) {
	for want, content := range map[string]files{
		"rename it to agent.toml":     {"ops/agent.toml.txt": ""},
		"rename it to Identity.md":    {"ops/identity.txt": ""},
		"an agent is a folder":        {"ops.toml": ""},
		"up to 32 letters":            {"my agent/agent.toml": ""},
		"same name in different":      {"good/Soul.md": "", "Good/Soul.md": ""},
		"is there too":                {"ops/agent.toml": "", "ops/Agent.toml": ""},
		"at most 256 KiB":             {"ops/Soul.md": strings.Repeat("a", 256<<10+1)},
		"Soul.md: the file is not UT": {"ops/Soul.md": "caf\xe9"},
	} {
		content["good/agent.toml"] = ""
		agents, err := load(t, content)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, []string{"good"}, (&agent.Registry{Agents: agents}).IDs(), want)
	}
}
