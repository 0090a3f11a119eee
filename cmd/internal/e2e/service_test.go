package e2e

import (
	"database/sql"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"countersign/channel"
	"countersign/engine/model/modeltest"
)

func TestASecondServiceInOneHomeIsRefused(t *testing.T) {
	in := start(t)

	assert.Contains(t, in.cliError("run"), "already running in "+in.home)

	in.carol.telegram().say("still there")
	in.carol.telegram().waitForText("Re: still there")
	assert.Len(t, in.audited("service.started"), 1)
}

func TestADatabaseFromANewerReleaseIsRefusedUntouched(t *testing.T) {
	in := start(t)
	in.stop()
	db, err := sql.Open("sqlite", in.path("countersign.db"))
	require.NoError(t, err)
	_, err = db.Exec(`PRAGMA user_version = 9999`)
	require.NoError(t, err)
	require.NoError(t, db.Close())
	before := in.readFile("countersign.db")

	for _, command := range [][]string{{"run"}, {"status"}, {"approvals", "approve", "p1"}} {
		assert.Contains(t, in.cliError(command...), "newer release", command)
		assert.True(t, before == in.readFile("countersign.db"), "%v changed the database", command)
	}
}

func TestSIGTERMStopsCleanlyAndWorkGoesOnLater(t *testing.T) {
	in := start(t)
	answer, direct := in.holdModel(), in.carol.telegram()
	direct.say("take your time")
	waitFor(t, "the model to be asked", func() bool { return len(in.model.Requests()) == 1 })

	in.stop()
	assert.NotRegexp(t, "level=(WARN|ERROR)", in.service.stderr.String())
	assert.False(t, in.status().Running)
	assert.Len(t, in.audited("service.stopped"), 1)
	assert.Empty(t, direct.posts())

	answer()
	in.start()
	direct.waitForText("Re:")
	in.settle()
	assert.Equal(t, []string{"Re: take your time"}, texts(direct.posts()))
}

// Every test checks the logs for credentials. This one makes the servers and people quote them.
func TestCredentialsStayIn(t *testing.T) {
	in := start(t)
	direct := in.carol.telegram()

	direct.say("keep these: " + in.model.Key + " " + in.tg.Token + " " + in.rc.Token)
	direct.waitForText("Re: keep these")
	in.model.Respond(modeltest.Sequence(modeltest.Fail(http.StatusUnauthorized, "no such key: "+in.model.Key)))
	direct.say("and now")
	direct.waitForText("could not finish")
	in.settle()
	in.tg.RefuseNext("sendMessage", http.StatusBadRequest, "Bad Request: nothing at /bot"+in.tg.Token)
	in.tg.RefuseNext("sendMessage", http.StatusBadRequest, "Bad Request: nothing at /bot"+in.tg.Token)
	direct.say("/agents")
	waitFor(t, "the report of the refused message", func() bool { return len(in.alice.toldOf("not delivered")) > 0 })
	in.settle()
	in.tg.SetDown(true)
	in.rc.SetDown(true)
	in.waitForChannel("telegram", channel.Degraded)
	in.waitForChannel("rocketchat", channel.Degraded)
	in.stop()

	in.assertNoCredential("the audit", in.cli("audit", "export"))
	in.assertNoCredential("the deliveries", in.cli("deliveries", "list", "--all", "--json"))
	in.assertNoCredential("the runs", in.cli("runs", "list", "--json"))
	in.assertNoCredential("the database", in.readFile("countersign.db"))
	for _, c := range append(in.approverChats(), direct) {
		for _, post := range c.posts() {
			in.assertNoCredential(c.name, post.Text)
		}
	}
}

func TestABadCredentialIsNamedButNotShown(t *testing.T) {
	in := newInstance(t)

	in.writeFile("rocketchat.token", in.rc.Token+"\na second line\n")
	assert.Regexp(t, `countersign\.toml.*token.*rocketchat\.token`, in.cliError("run"))

	in.writeFile("countersign.toml", "[channels.telegram]\ntoken = "+in.tg.Token+"\n")
	refusal := in.cliError("run")
	assert.Regexp(t, `countersign\.toml(:|, line )2`, refusal)
	in.assertNoCredential("the refusal", refusal)
}

func TestTheDemoRunsFromStandardInput(t *testing.T) {
	t.Parallel()
	temp := t.TempDir()
	demo := launch(t, []string{"HOME=" + temp, "TMPDIR=" + temp}, "run", "--demo").logOnFailure()

	demo.waitForText(&demo.stdout, "SCRIPTED DEMO MODEL")
	demo.waitForText(&demo.stdout, "Type a number")
	assert.Regexp(t, `(?s)🔥 CheckoutErrors.*🔐 Restart a service: checkout.*The pool is at 100 of 100`, demo.stdout.String())
	demo.typeLine("1")
	demo.waitForText(&demo.stdout, "I restarted it, and no requests fail now")
	demo.waitForText(&demo.stdout, "Resolved after")

	demo.typeLine("/delegate ops ship the release")
	demo.waitForText(&demo.stdout, "[6] Approve")
	demo.typeLine("6")
	demo.waitForText(&demo.stdout, "I was told")
	notes, err := filepath.Glob(filepath.Join(temp, "*/agents/ops/workspace/notes.md"))
	require.NoError(t, err)
	require.Len(t, notes, 1)
	written, err := os.ReadFile(notes[0])
	require.NoError(t, err)
	assert.Contains(t, string(written), "ship the release")

	require.NoError(t, demo.stdin.Close())
	assert.Zero(t, demo.exitCode())
	assert.Regexp(t, `(?s)proposal\.approved.*proposal\.done.*The audit is intact`, demo.stdout.String())
	left, err := os.ReadDir(temp)
	require.NoError(t, err)
	assert.Empty(t, left, "the demo's home is removed")
}

func TestTheFirstRunWithAKeyMakesAHome(t *testing.T) {
	t.Parallel()
	const key = "sk-or-v1-made-up-for-this-test"
	// The starter names a real service. With the target as its proxy, no request can leave the machine.
	proxy, user := newTarget(t), t.TempDir()
	env := []string{"HOME=" + user, "OPENROUTER_API_KEY=" + key, "HTTPS_PROXY=" + proxy.URL}

	service := launch(t, env, "run").logOnFailure()
	service.waitForText(&service.stderr, "msg=started")
	assert.Zero(t, service.signal(syscall.SIGTERM))

	home := filepath.Join(user, ".local/share/countersign")
	assert.Contains(t, service.stderr.String(), "Made a home in "+home)
	settings, err := os.ReadFile(filepath.Join(home, "countersign.toml"))
	require.NoError(t, err)
	assert.Contains(t, string(settings), `"env:OPENROUTER_API_KEY"`)
	assert.NotContains(t, string(settings)+service.stdout.String()+service.stderr.String(), key)
	for _, name := range []string{"", "countersign.toml", "countersign.db", "agents/ops/agent.toml"} {
		info, err := os.Stat(filepath.Join(home, name))
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, "others may use %q", name)
	}
	status := launch(t, env, "status").logOnFailure()
	assert.Zero(t, status.exitCode())
	assert.Contains(t, status.stdout.String(), "Agent ops")
	assert.Empty(t, proxy.calls())
}
