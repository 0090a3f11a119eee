package runbook_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/engine/modules/runbook"
	"countersign/engine/settings"
	"countersign/engine/tool"
)

// A home has the agent ops, a folder "bin" of the operator's, and links from there into workspaces.
type home struct {
	t   *testing.T
	dir string
}

func newHome(t *testing.T) home {
	h := home{t, t.TempDir()}
	for _, path := range []string{"WS/x.sh", "WS/twin.sh", "WS/venv/python", "WS/data.txt", "HOME/bin/own.sh", "HOME/elsewhere/x.sh", "HOME/shared/x.sh"} {
		h.write(path, "#!/bin/sh\n")
	}
	h.write("HOME/bin/in-venv", "#!WS/venv/python\n")
	h.write("HOME/agents/qa/agent.toml", "")
	for link, target := range map[string]string{
		"HOME/bin/linked": "WS/x.sh", "HOME/bin/folder": "WS", "WS/out": "HOME/bin", "HOME/agents/qa/workspace": "HOME/elsewhere", "HOME/bin/runner": "/bin/sh",
	} {
		require.NoError(t, os.Symlink(h.expand(target), h.expand(link)))
	}
	require.NoError(t, os.Link(h.expand("WS/twin.sh"), h.expand("HOME/bin/twin.sh")))
	return h
}

func (h home) expand(text string) string {
	return strings.NewReplacer("WS", h.dir+"/agents/ops/workspace", "HOME/", h.dir+"/").Replace(text)
}

func (h home) write(path, text string) {
	require.NoError(h.t, os.MkdirAll(filepath.Dir(h.expand(path)), 0o700))
	require.NoError(h.t, os.WriteFile(h.expand(path), []byte(h.expand(text)), 0o700))
}

func (h home) load(table string) (runbook.Config, error) {
	config, err := load(h.expand(table))
	require.NoError(h.t, err)
	source, err := settings.Parse("countersign.toml", []byte("[runbooks.x]\n"+table))
	require.NoError(h.t, err)
	in := module.ConfigContext{File: source, Tables: instance.Tables{&config}, Path: func(string) string { return h.dir }}
	return config, runbook.Module{}.CheckPrograms(in, map[string]string{"fs": h.expand("HOME/shared")})
}

func TestCodeInAWorkspaceIsRefusedHoweverItIsReached(t *testing.T) {
	h := newHome(t)
	for _, table := range []string{
		`command = ["WS/x.sh"]`,
		`command = ["WS/not-written-yet.sh"]`,
		`command = ["HOME/agents/not-hired-yet/workspace/x.sh"]`,
		`command = ["HOME/elsewhere/x.sh"]`,
		`command = ["HOME/shared/x.sh"]`,
		`command = ["HOME/bin/linked"]`,
		`command = ["HOME/bin/folder/x.sh"]`,
		`command = ["WS/out/own.sh"]`,
		`command = ["HOME/bin/twin.sh"]`,
		`command = ["HOME/bin/in-venv"]`,
		`command = ["HOME/bin/runner", "WS/x.sh"]`,
		"command = ['linked']\nenv.PATH = 'HOME/bin'",
		"command = ['true']\nenv.PATH = '/usr/bin:WS/bin'",
		"command = ['true']\nenv.PATH = '/usr/bin:ops/workspace'\ndir = 'HOME/agents'",
		"command = ['true']\nenv.LD_PRELOAD = 'WS/x.so'",
		"command = ['true']\nenv.PYTHONPATH = '/opt:WS'",
		"command = ['true']\nenv.NODE_OPTIONS = '--require WS/x.js'",
		"command = ['true']\ndir = 'HOME/bin/folder'",
		"command = ['sh', 'workspace/x.sh']\ndir = 'HOME/agents/ops'",
		`command = ["bash", "-e", "-o", "pipefail", "WS/x.sh"]`,
		`command = ["python3.12", "-I", "-W", "ignore", "WS/x.py"]`,
		`command = ["node", "--require=WS/x.js", "/opt/own.js"]`,
		`command = ["perl", "-IWS", "/opt/own.pl"]`,
		`command = ["java", "-jar", "WS/x.jar"]`,
		`command = ["deno", "run", "-A", "WS/x.ts"]`,
		`command = ["awk", "-f", "WS/x.awk"]`,
		`command = ["make", "-C", "WS"]`,
		`command = ["git", "-C", "WS", "push"]`,
		`command = ["sudo", "-u", "sync", "timeout", "5", "sh", "WS/x.sh"]`,
		`command = ["env", "A=1", "WS/x.sh"]`,
		`command = ["env", "BASH_ENV=WS/x.sh", "bash", "HOME/bin/own.sh"]`,
		`command = ["env", "--chdir=WS", "true"]`,
		`command = ["sh", "-c", "true && . WS/x.sh"]`,
		`command = ["bash", "-eo", "pipefail", "-c", "cd WS; ./x.sh"]`,
		`command = ["sh", "-c", "cd WS && make"]`,
		`command = ["sh", "-c", "if true; then sh <WS/x.sh; fi"]`,
		`command = ["sh", "-c", 'exec "$@"', "sh", "WS/x.sh"]`,
		"command = ['sh', 'WS/{name}.sh']\nparams.name = { pattern = '[a-z]+' }",
		"command = ['sh', '{path}']\nparams.path = { one_of = ['HOME/bin/own.sh', 'WS/x.sh'] }",
	} {
		_, err := h.load(table)
		assert.ErrorContains(t, err, "in the workspace of the ", table)
	}
}

func TestAWorkspaceFileCanStillBeAnInput(t *testing.T) {
	h := newHome(t)
	for _, table := range []string{
		`command = ["HOME/bin/own.sh", "WS/data.txt"]`,
		`command = ["sh", "HOME/bin/own.sh", "WS/data.txt"]`,
		`command = ["python3", "-u", "HOME/bin/own.sh", "--from=WS/data.txt"]`,
		`command = ["timeout", "5", "cat", "WS/data.txt"]`,
		`command = ["sh", "-c", "wc -l <WS/data.txt"]`,
		`command = ["tar", "-cf", "/dev/null", "WS"]`,
		"command = ['HOME/bin/own.sh']\nenv.DATA_PATH = 'WS/data.txt'",
	} {
		config, err := h.load(table)
		require.NoError(t, err, table)
		it, c := toolsets(t, config)[0].Tools[0], tool.Call{Args: json.RawMessage(`{}`)}
		before, err := it.Plan(t.Context(), c)
		require.NoError(t, err)
		again, _ := it.Plan(t.Context(), c)
		assert.Equal(t, before, again, table)

		h.write("WS/data.txt", "other than "+table)
		c.Precondition = before.Precondition
		_, err = it.Run(t.Context(), c)
		assert.ErrorContains(t, err, "or a workspace file that it names", table)
		after, _ := it.Plan(t.Context(), c)
		assert.NotEqual(t, before.Scope, after.Scope, "no grant covers the new content: %s", table)
	}
}

func TestAValueCannotLeadToAScriptInAWorkspace(t *testing.T) {
	config, err := newHome(t).load("command = ['sh', 'HOME/bin/{name}']\nparams.name = { pattern = '.+' }")
	require.NoError(t, err)
	_, err = call(t, config, `{"name": "own.sh"}`)
	require.NoError(t, err)
	_, err = call(t, config, `{"name": "../agents/ops/workspace/x.sh"}`)
	assert.ErrorContains(t, err, "in the workspace of the agent ops")
}

func TestAnOutputDoesNotEndAGrant(t *testing.T) {
	h := newHome(t)
	config, err := h.load("command = ['cp', 'HOME/bin/own.sh', 'WS/data.txt']\noutputs = ['WS/data.txt']")
	require.NoError(t, err)
	before, err := config["x"].Plan(json.RawMessage(`{}`))
	require.NoError(t, err)
	h.write("WS/data.txt", "a new report")
	after, err := config["x"].Plan(json.RawMessage(`{}`))
	require.NoError(t, err)
	assert.Equal(t, before.Scope, after.Scope)
}
