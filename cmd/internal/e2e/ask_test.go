package e2e

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

// ask returns once the question is stored.
func (in *instance) ask(flags ...string) *process {
	p := in.launch(append([]string{"ask", "Deploy build 812?"}, flags...)...).logOnFailure()
	p.waitForText(&p.stderr, "waiting for an answer")
	return p
}

func TestAskWaitsThroughACrash(t *testing.T) {
	in := start(t)
	script := in.ask()
	assert.Contains(t, in.waitForCards()[0].Text, "Deploy build 812?")
	in.crash()
	assert.False(t, script.hasEnded())
	direct := in.alice.telegram()
	direct.press(direct.waitForCard(), "Approve")
	assert.Zero(t, script.exitCode())
	assert.Contains(t, script.stdout.String(), "alice via telegram")
	in.settle()
	assert.Empty(t, direct.cards())
	assert.Empty(t, in.model.Requests())
}

func TestAskWhileTheServiceIsDown(t *testing.T) {
	in := newInstance(t)
	assert.Equal(t, 2, in.ask("--timeout", "1s").exitCode())

	script := in.ask("--json")
	assert.Contains(t, script.stderr.String(), "the service is not running")
	in.start()
	in.bob.rocketchat().waitForCard()
	in.cli("approvals", "reject", "p2", "not today", "--as", "bob")
	assert.Equal(t, 1, script.exitCode())
	assert.Regexp(t, `(?s)"state": "rejected".*"reason": "not today"`, script.stdout.String())
	assert.Equal(t, 2, in.ask("--timeout", "1s").exitCode())
}

func TestAnInterruptedAskWithdrawsItsCard(t *testing.T) {
	in := start(t)
	for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		script := in.ask()
		card := in.waitForCards()[0]
		assert.Equal(t, 3, script.signal(s))
		in.settle()
		assert.Contains(t, in.alice.telegram().reread(card).Text, "the script stopped waiting")
		assert.Empty(t, in.alice.telegram().cards())
	}
}

func TestAskCanBeInterruptedAfterItsUnseenCardsTime(t *testing.T) {
	in := newInstance(t, withConfig("approvals", set("expire_after", "1s")))
	script := in.ask()
	assert.Equal(t, 2, in.ask("--timeout", "2s").exitCode(), "a later question has expired")
	assert.Equal(t, 3, script.signal(syscall.SIGTERM))
	assert.Equal(t, "withdrawn", in.proposal("p1").State)
}

func TestNoMistakeInAskLooksLikeAnAnswer(t *testing.T) {
	in := newInstance(t)
	for _, args := range [][]string{
		{}, {" "}, {"a", "--timeout", "soon"}, {"a", "--timeout", ""}, {"a", "--nope"}, {"run", "df", "-h"}, {"a", "--home", t.TempDir()},
	} {
		p := in.launch(append([]string{"ask"}, args...)...)
		assert.Equal(t, 3, p.exitCode(), args)
		assert.Contains(t, p.stderr.String(), "countersign: ", args)
	}
	assert.Contains(t, in.cli("help", "ask"), "Exit codes")
	assert.JSONEq(t, "[]", in.cli("approvals", "list", "--all", "--json"))
}
