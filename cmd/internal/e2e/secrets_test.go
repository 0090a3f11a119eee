package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model"
	"countersign/engine/model/modeltest"
)

// setSecret stores a secret in a vault whose master key is in a file.
func (in *instance) setSecret(name, value string, flags ...string) {
	in.t.Helper()
	in.env = append(in.env, "COUNTERSIGN_SECRET_BACKEND=file")
	p := in.launch(append([]string{"secret", "set", name}, flags...)...)
	p.typeLine(value)
	require.NoError(in.t, p.stdin.Close())
	require.Zero(in.t, p.exitCode(), "secret set: %s", &p.stderr)
}

// spellings returns the values as they are, and as other programs encode them.
func spellings(values ...string) (all []string) {
	for _, v := range values {
		quoted, _ := json.Marshal(v) // a string always encodes
		all = append(all, v, url.QueryEscape(v), base64.StdEncoding.EncodeToString([]byte(v)), string(quoted[1:len(quoted)-1]))
	}
	return all
}

// everyByte returns all that the instance has stored, printed or sent, by where it is. It
// leaves out only the place in which each server takes its own credential.
func (in *instance) everyByte() map[string]string {
	found := map[string]string{}
	require.NoError(in.t, filepath.WalkDir(in.home, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		found[strings.TrimPrefix(path, in.home+"/")] = string(data)
		return err
	}))
	for _, p := range in.processes {
		found[fmt.Sprint("the output of ", p.cmd.Args[1:])] += p.stdout.String() + p.stderr.String()
	}
	without := func(h http.Header, name string) string {
		h = h.Clone()
		h.Del(name)
		return fmt.Sprint(h)
	}
	for _, r := range in.model.Requests() {
		found["the model server"] += without(r.Header, "Authorization") + string(r.Body)
	}
	for _, r := range in.tg.Requests() {
		found["Telegram"] += fmt.Sprint(r.Params) + string(r.Body)
	}
	for _, r := range in.rc.Requests() {
		found["Rocket.Chat"] += r.Path + r.Query + without(r.Header, "X-Auth-Token") + r.Body
	}
	for _, frame := range in.rc.Frames() {
		found["Rocket.Chat"] += strings.Replace(frame, `"resume":"`+in.rc.Token+`"`, "", 1)
	}
	return found
}

func TestNoSecretAppearsInAnyByte(t *testing.T) {
	const deployKey = `d3ploy/K+y=<"9f41&c07e>`
	var received output
	in := newInstance(t)
	secrets := spellings(deployKey, in.model.Key, in.tg.Token, in.rc.Token)
	leak := strings.Join(secrets, " ")
	talkative := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(&received, r.URL, r.Header)
		w.Header().Set("Content-Type", "text/plain")
		w.Header().Set("ETag", deployKey)
		fmt.Fprint(w, "it says ", leak, " ", r.Header.Get("Authorization"))
	}))
	t.Cleanup(talkative.Close)
	host := talkative.Listener.Addr().String()
	in.configure(replacing("env:MODEL_KEY", "secret:model"), replacing("file:rocketchat.token", "secret:rocketchat"),
		func(s *setup) { s.agents["ops"] = set("allow_hosts", host) })
	require.NoError(t, os.Remove(in.path("rocketchat.token")))
	in.setSecret("model", in.model.Key)
	in.setSecret("rocketchat", in.rc.Token)
	in.setSecret("deploy", deployKey, "--agent", "ops", "--host", host)
	in.start()
	direct := in.carol.telegram()

	for _, chat := range directChats {
		chat(in.carol).say("pasted " + leak)
		chat(in.carol).waitForText("Re: pasted")
	}

	in.model.Respond(modeltest.Sequence(
		modeltest.CallTool("web_fetch", map[string]string{"url": talkative.URL + "/page"}),
		modeltest.CallTool("file_write", map[string]any{"path": "notes.md", "content": "noted " + leak, "literal": true}),
		modeltest.Say("repeated "+leak)))
	direct.say("read " + talkative.URL + "/page")
	direct.waitForText("repeated")
	requests := in.model.Requests()
	assert.Contains(t, requests[len(requests)-2].LastOf(model.RoleTool).Content, "it says")
	assert.Contains(t, in.readFile("agents/ops/workspace/notes.md"), "noted")

	in.model.Respond(modeltest.Sequence(modeltest.Fail(http.StatusBadRequest, deployKey+" "+in.rc.Token)))
	direct.say("fail")
	direct.waitForText("could not finish")
	in.settle()
	in.tg.RefuseNext("sendMessage", http.StatusBadRequest, "Bad Request: "+leak)
	direct.say("/agents")
	waitFor(t, "the report of the refused message", func() bool { return len(in.alice.toldOf("not delivered")) > 0 })

	in.model.Respond(modeltest.Sequence(
		modeltest.CallTool("http_request", map[string]any{
			"method": "POST", "url": talkative.URL + "/deploy", "headers": map[string]string{"Authorization": "Bearer {{secret:deploy}}"},
		}),
		modeltest.Say(saysWaiting), modeltest.Say("deployed")))
	direct.say("deploy")
	in.bob.telegram().waitForText("put a real secret into a tool call")
	card := in.bob.telegram().waitForText("{{secret:deploy}}")
	direct.waitForText(saysWaiting)
	assert.NotContains(t, received.String(), deployKey, "before the approval")
	in.bob.telegram().press(card, "Approve")
	direct.waitForText("deployed")
	assert.True(t, received.has("Authorization:[Bearer "+deployKey+"]"), "the host got its secret")

	in.cli("task", "add", "@alice", "typed "+leak)
	in.settle()
	for _, command := range []string{"audit export", "secret list", "runs list --json", "deliveries list --all --json", "approvals show p1", "task list --all"} {
		in.cli(strings.Fields(command)...)
	}
	// A clean stop would fold the write-ahead log away.
	in.kill()
	found := in.everyByte()
	require.NotEmpty(t, found["countersign.db-wal"])
	found["the bound host"] = strings.Replace(received.String(), "Bearer "+deployKey, "", 1)
	for where, text := range found {
		for _, secret := range secrets {
			assert.False(t, strings.Contains(text, secret), "%s is in %.60s", secret, where)
		}
	}
}

func TestALostMasterKeyStopsTheStartAndIsNotReplaced(t *testing.T) {
	in := newInstance(t, replacing("env:MODEL_KEY", "secret:model"))
	in.setSecret("model", in.model.Key)
	key := in.readFile("master.key")
	require.NoError(t, os.Remove(in.path("master.key")))

	assert.Contains(t, in.cliError("run"), "Put the key file back as "+in.path("master.key"))
	assert.NoFileExists(t, in.path("master.key"))
	assert.Empty(t, in.tg.Requests())

	in.writeFile("master.key", key)
	in.boot()
	in.carol.telegram().say("hello")
	in.carol.telegram().waitForText("Re: hello")
	assert.Len(t, in.audited("vault.created"), 1)
}
