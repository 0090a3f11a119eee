package e2e

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/engine/model/modeltest"
)

// replacing rewrites a text in every table of countersign.toml.
func replacing(old, replacement string) option {
	return func(s *setup) {
		for table, lines := range s.tables {
			s.tables[table] = strings.ReplaceAll(lines, old, replacement)
		}
	}
}

// reloads makes a change, and waits until the service has taken it.
func (in *instance) reloads(change func()) {
	in.t.Helper()
	in.logs("msg=reloaded", change)
}

// logs makes a change, and waits until the service has logged the text once more.
func (in *instance) logs(text string, change func()) {
	in.t.Helper()
	before := strings.Count(in.service.stderr.String(), text)
	change()
	waitFor(in.t, text, func() bool { return strings.Count(in.service.stderr.String(), text) > before })
}

func (in *instance) hangUp() {
	require.NoError(in.t, in.service.cmd.Process.Signal(syscall.SIGHUP))
}

func TestANewAgentPersonPolicyAndChannelNeedNoRestart(t *testing.T) {
	in := newInstance(t, func(s *setup) {
		delete(s.tables, "channels.rocketchat")
		for _, name := range []string{"alice", "bob", "carol"} {
			s.tables["people."+name], _, _ = strings.Cut(s.tables["people."+name], "rocketchat")
		}
	})
	dave := in.addPerson("dave", "1004")
	in.boot()
	in.waitForChannel("telegram", channel.OK)

	in.reloads(func() {
		in.configure(dave.listedAs("member"), withAgent("research"), withConfig("policy", set("http_request", "deny")))
	})
	in.waitForChannel("rocketchat", channel.OK)
	dave.rocketchat().say("!delegate research look around")
	dave.rocketchat().waitForText("Re: look around")

	in.scriptRelease(release)
	dave.telegram().say("ship it")
	dave.telegram().waitForText(saysWaiting)
	assert.Empty(t, cliJSON[[]proposal](in, "approvals", "list", "--all"), "a denied call is not staged")

	in.model.Respond(func(r modeltest.Request) modeltest.Response {
		if r.Contains("You are a lighthouse") {
			return modeltest.Say("shining")
		}
		return echo(r)
	})
	in.reloads(func() { in.writeFile("agents/ops/Identity.md", "You are a lighthouse.") })
	dave.telegram().say("who are you")
	dave.telegram().waitForText("shining")

	in.reloads(in.hangUp)
	assert.Len(t, in.tg.Requests("setMyCommands"), 1, "connections to Telegram")
	in.hangUp()
	in.stop()
	assert.Len(t, in.audited("service.started"), 1)
}

func TestARotatedTokenReconnectsItsChannelAlone(t *testing.T) {
	in := newInstance(t, replacing("env:TELEGRAM_TOKEN", "secret:telegram"))
	in.setSecret("telegram", "7000000001:AAF-revoked_only_x9Qm2LrT7vKd4ZpW8s")
	in.writeFile("rocketchat.token", "a-revoked-token\n")
	in.boot()
	in.waitForChannel("telegram", channel.Blocked)
	in.waitForChannel("rocketchat", channel.Blocked)
	assert.Empty(t, in.audited("config.reloaded"), "nothing has changed yet")

	in.writeFile("rocketchat.token", in.rc.Token)
	in.waitForChannel("rocketchat", channel.OK)
	in.carol.rocketchat().say("one")
	in.carol.rocketchat().waitForText("Re: one")

	in.setSecret("telegram", in.tg.Token)
	in.carol.telegram().say("two")
	in.carol.telegram().waitForText("Re: two")
	assert.Equal(t, 1, strings.Count(strings.Join(in.rc.Frames(), "\n"), in.rc.Token), "logins to Rocket.Chat")
}

func TestAnInvalidChangeKeepsTheLastGoodSettings(t *testing.T) {
	const refused, warning = "were refused", "last good ones stay in force"
	good := []option{withConfig("policy", set("http_request", "approve:2")), withConfig("delivery", `notify = ["@alice"]`)}
	in := start(t, good...)

	in.logs(refused, func() { in.writeFile("countersign.toml", "[policy\n") })
	in.logs(refused, in.hangUp)
	room := in.delegateRelease(release)
	in.waitForCards()
	require.Len(t, in.alice.toldOf(warning), 1)
	assert.Contains(t, in.alice.toldOf(warning)[0].Text, "countersign.toml:1")
	in.cli("approvals", "approve", "p1", "--as", "alice")
	assert.Equal(t, "pending", in.proposal("p1").State, "two people are still needed")
	in.cli("approvals", "approve", "p1", "--as", "bob")
	room.waitForText(saysShipped)

	// Only the service can tell what is wrong with this one. No part of it may apply.
	dave := in.addPerson("dave", "1004")
	in.logs("lost.token", func() { in.configure(dave.listedAs("approver"), replacing("rocketchat.token", "lost.token")) })
	waitFor(t, "the second warning", func() bool { return len(in.alice.toldOf("lost.token")) == 1 })
	assert.Contains(t, in.cliError("task", "cancel", "t1", "--as", "dave"), `no person "dave"`)

	in.logs("there is no configuration", func() { require.NoError(t, os.Remove(in.path("countersign.toml"))) })
	assert.Len(t, in.status().Channels, 2)

	in.reloads(func() { in.configure(good...) })
	waitFor(t, "the all-clear", func() bool { return len(in.alice.toldOf("valid again")) == 1 })
	assert.Len(t, in.audited("config.refused"), 3)
}

func TestAChangedModelTakesOverOnlyAfterItsProbe(t *testing.T) {
	in := start(t)
	in.model.Respond(func(r modeltest.Request) modeltest.Response {
		switch {
		case r.Model == "test/retired":
			return modeltest.Fail(http.StatusNotFound, "no such model")
		case r.Model == "test/able" && r.HasTool("ping"):
			return modeltest.CallTool("ping", nil)
		}
		return modeltest.Say(r.Model + " " + echo(r).Text)
	})
	direct := in.carol.telegram()

	in.configure(withAgent("ops", set("model", "test/mute")))
	waitFor(t, "the refusal", func() bool { return len(in.alice.toldOf("made no tool call")) > 0 })
	in.settle()
	in.crash()
	direct.say("one")
	direct.waitForText(modeltest.Model + " Re: one")

	in.configure(withAgent("ops", set("model", "test/able")), withAgent("spare", set("model", "test/retired"), `fallback_models = ["test/able"]`))
	waitFor(t, "the takeover", func() bool { return len(in.alice.toldOf("now uses the model test/able")) > 0 })
	direct.say("two")
	direct.waitForText("test/able Re: two")
	direct.say("/delegate spare three")
	direct.waitForText("test/able Re: three")
	in.settle()
	assert.Len(t, in.alice.toldOf("cannot take over"), 1)
	assert.Len(t, in.alice.toldOf("fallback model test/able"), 1)
}
