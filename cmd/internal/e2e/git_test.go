package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A gitGuide is docs/guide/git.md, with a server of the test in place of its example.
type gitGuide struct {
	t    *testing.T
	text string
}

func readGitGuide(t *testing.T, server string) gitGuide {
	text, err := os.ReadFile("../../../docs/guide/git.md")
	require.NoError(t, err)
	ours := strings.NewReplacer("https://git.example.com", server, "git.example.com", strings.TrimPrefix(server, "http://"))
	return gitGuide{t, ours.Replace(string(text))}
}

// find returns the first group of the pattern.
func (g gitGuide) find(pattern string) string {
	match := regexp.MustCompile(pattern).FindStringSubmatch(g.text)
	require.NotNil(g.t, match, "the guide has no %s", pattern)
	return match[1]
}

func (g gitGuide) script(name string) string {
	return g.find("(?s)```sh\n(#![^\n]*\n# " + name + ".*?)```")
}

func (g gitGuide) command(start string) string { return g.find("\n  (" + start + ".*)") }

// newForge returns a Gitea with the private repository acme/shop, whose test fails, and a token of bot for it.
func newForge(t *testing.T, program string) (gitea *peer, token string) {
	gitea = startGitea(t, program)
	gitea.post("/api/v1/orgs", map[string]any{"username": "acme"})
	gitea.post("/api/v1/orgs/acme/repos", map[string]any{"name": "shop", "private": true, "auto_init": true, "default_branch": "main"})
	for name, content := range map[string]string{"price.sh": "echo 41\n", "test.sh": `[ "$(sh price.sh)" = 42 ] && echo PASS` + "\n"} {
		gitea.post("/api/v1/repos/acme/shop/contents/"+name, map[string]string{"content": base64.StdEncoding.EncodeToString([]byte(content))})
	}
	gitea.post("/api/v1/admin/users", map[string]any{"username": "bot", "email": "bot@example.com", "password": gitea.password, "must_change_password": false})
	status, answer := gitea.try(http.MethodPut, "/api/v1/repos/acme/shop/collaborators/bot", map[string]string{"permission": "write"})
	require.Equal(t, http.StatusNoContent, status, answer)
	_, answer = gitea.try(http.MethodPost, "/api/v1/users/bot/tokens", map[string]any{"name": "agent", "scopes": []string{"write:repository"}})
	var made struct{ Sha1 string }
	require.NoError(t, json.Unmarshal([]byte(answer), &made))
	require.NotEmpty(t, made.Sha1, answer)
	return gitea, made.Sha1
}

func TestPeerAnAgentPushesABranchToGiteaWithATokenThatItNeverSees(t *testing.T) {
	program := peerProgram(t, "gitea")
	needSandbox(t)
	in := newInstance(t)
	gitea, token := newForge(t, program)
	guide, host := readGitGuide(t, gitea.url), strings.TrimPrefix(gitea.url, "http://")
	in.writeFile("agents/ops/agent.toml", fmt.Sprintf("allow_hosts = [%q]\n", host)+guide.find("(?s)```toml\n(.*?)```"))
	in.env = append(in.env, "COUNTERSIGN_SECRET_BACKEND=file")
	storing := in.launch(strings.Fields(guide.find("\ncountersign (secret set .*)"))...)
	storing.typeLine(token)
	require.NoError(t, storing.stdin.Close())
	require.Zero(t, storing.exitCode())
	in.start()

	propose := func(name string) step {
		return step{"script_propose", map[string]any{"name": name, "content": guide.script(name), "network": true, "secrets": []string{"forge"}}, "is approved"}
	}
	sh := func(command, want string) step {
		return step{"shell", map[string]any{"command": command + " && echo OK"}, want}
	}
	bundle := func(branch string) step {
		return sh(strings.ReplaceAll(guide.command("git -C shop bundle"), "BRANCH", branch), "OK")
	}
	push := func(branch, want string) step {
		return step{"script_run", map[string]any{"name": "push", "args": []string{branch}, "input": "push.bundle"}, want}
	}
	fetch := step{"script_run", map[string]any{"name": "fetch"}, "Its output is in output/fetch"}
	onServer := func(file, branch string) string {
		_, content := gitea.try(http.MethodGet, "/api/v1/repos/acme/shop/raw/"+file+"?ref="+branch, nil)
		return content
	}

	cards := in.workThrough(propose("fetch"), propose("push"))
	require.Len(t, cards, 2)
	assert.Contains(t, cards[0], guide.find("`(with a network to .*?)`"))
	t.Log(cards[0])

	cards = in.workThrough(fetch,
		sh(guide.command("git clone"), "OK"),
		sh("cd shop && sh test.sh", "exited with status 1"),
		step{"file_edit", map[string]any{"path": "shop/price.sh", "old": "41", "new": "42"}, "price.sh"},
		sh("cd shop && sh test.sh && git switch -qc agent/price && git commit -qam 'Fix the price'", "PASS\nOK"),
		bundle("agent/price"), push("agent/price", "[new branch]"))
	require.Len(t, cards, 1)
	assert.Len(t, in.audited("proposal.staged"), 3, "two scripts and the push")
	assert.Regexp(t, `(?s)with a network to `+host+`, with the secret forge.*push agent/price`, cards[0])
	t.Log(cards[0])
	assert.Equal(t, "echo 42\n", onServer("price.sh", "agent/price"))

	// A later job finds a marked workspace, with a hook in it. The hook does not run for the push, and main is refused.
	gitea.post("/api/v1/repos/acme/shop/contents/NEWS", map[string]string{"content": base64.StdEncoding.EncodeToString([]byte("news\n"))})
	cards = in.workThrough(fetch,
		sh(guide.command("git -C shop fetch"), "OK"),
		sh(`cd shop && printf '#!/bin/sh\nexit 1\n' >.git/hooks/pre-push && chmod +x .git/hooks/pre-push && git merge -q --no-edit origin/main`, "OK"),
		bundle("agent/price"), push("agent/price", "agent/price -> agent/price"), push("main", "must start with agent/"))
	assert.Len(t, cards, 2, "one for each push")
	assert.Equal(t, "news\n", onServer("NEWS", "agent/price"))
	assert.Equal(t, "echo 41\n", onServer("price.sh", "main"))
	assert.Len(t, in.audited("secret.used"), 5)
	assert.Contains(t, in.doctor(), "script:ops:push:secret:forge ok")
	assert.Regexp(t, `push .* forge `, in.cli("scripts", "list"))
	assert.Regexp(t, `Secrets:? +forge`, in.cli("scripts", "show", "ops", "push"))

	seen := map[string]string{"the audit": fmt.Sprint(in.cli("audit", "export"))}
	for i, c := range append(in.approverChats(), in.carol.inRocketchat(in.rc.Room())) {
		seen[fmt.Sprint("chat ", i)] = fmt.Sprint(c.posts())
	}
	for _, task := range in.carol.inRocketchat(in.rc.Room()).with(" is on it.") {
		thread := in.rc.Room()
		thread.Thread = task.Ref.ID
		seen["thread "+task.Ref.ID] = fmt.Sprint(in.carol.inRocketchat(thread).posts())
	}
	for i, r := range in.model.Requests() {
		seen[fmt.Sprint("model request ", i)] = string(r.Body)
	}
	in.stop()
	for i, p := range in.processes {
		seen[fmt.Sprint("the output of process ", i)] = p.stdout.String() + p.stderr.String()
	}
	require.NoError(t, filepath.WalkDir(in.home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			seen[path] = in.readFile(strings.TrimPrefix(path, in.home))
		}
		return err
	}))
	require.Contains(t, seen, in.path("agents/ops/workspace/shop/.git/config"))
	for where, text := range seen {
		for _, form := range []string{token, base64.RawStdEncoding.EncodeToString([]byte("bot:" + token))} {
			assert.False(t, strings.Contains(text, form), "the token is in %s", where)
		}
	}
}
