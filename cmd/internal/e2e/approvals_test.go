package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model"
)

func TestApprovingTwiceAfterACrashRunsOnce(t *testing.T) {
	for name, pick := range directChats {
		t.Run(name, func(t *testing.T) {
			in := start(t)
			room, direct := in.delegateRelease(release), pick(in.alice)
			in.waitForCards()
			card := direct.waitForCard()
			in.crash()

			direct.press(card, "Approve")
			direct.press(card, "Approve")
			room.waitForText(saysShipped)
			direct.waitForText("p1 was already approved by alice")
			in.settle()

			assert.Equal(t, []call{release}, in.target.calls())
			assert.Len(t, in.audited("proposal.approved"), 1)
			assert.Contains(t, direct.reread(card).Text, "alice via "+name)
			assert.Empty(t, direct.cards())
		})
	}
}

func TestHugeArgumentsAndReasonStillGiveACard(t *testing.T) {
	huge := release
	huge.Body = strings.Repeat("&", 3700)
	reason := strings.Repeat("because <&> ", 700)[:7999] + "!"
	in := start(t)
	// A card shows two reasons: the task, which must fit one chat message, and that of a rejection.
	in.scriptRelease(huge)
	in.carol.rocketchat().say("!delegate ops " + reason[:4000])
	cards := in.waitForCards()

	for i, c := range in.approverChats() {
		assert.Equal(t, []string{"Approve", "Reject", "Always allow", "Allow 1 hour", "Allow for task", "Details"}, cards[i].Buttons, c.name)
		assert.Contains(t, cards[i].Text, "Shortened here", c.name)
		posts := c.posts()
		require.Equal(t, cards[i].Ref, posts[len(posts)-1].Ref, "the card comes last in %s", c.name)
		assert.Equal(t, len(huge.Body), strings.Count(strings.Join(texts(posts[:len(posts)-1]), ""), "&"), "the arguments in full in %s", c.name)
	}

	in.cli("approvals", "reject", "p1", "--as", "alice", "--reason", reason)
	in.carol.rocketchat().waitForText(saysNotShipped)
	in.settle()
	for i, c := range in.approverChats() {
		card := c.reread(cards[i])
		assert.Contains(t, strings.ToLower(card.Text), "rejected by alice via cli: because <&>", c.name)
		assert.Empty(t, card.Buttons, c.name)
	}
	requests := in.model.Requests()
	assert.True(t, requests[len(requests)-1].Contains(reason), "the agent gets the whole reason")
	assert.Empty(t, in.target.calls())
}

func TestACardWorksWithoutItsAttachments(t *testing.T) {
	in := start(t)
	room := in.delegateRelease(release)
	in.waitForCards()

	plain := in.alice.rocketchat().posts()[0].Text
	assert.Contains(t, plain, "POST "+in.target.URL+release.Path)
	command := regexp.MustCompile(`!approve \w+`).FindString(plain)
	require.NotEmpty(t, command, plain)

	in.carol.rocketchat().say(command)
	in.carol.rocketchat().waitForText("Only an approver")
	in.bob.rocketchat().say(command)
	in.bob.rocketchat().waitForText("not the code of one of your cards")
	require.Equal(t, "pending", in.proposal("p1").State)

	in.alice.rocketchat().say(command)
	room.waitForText(saysShipped)
	assert.Equal(t, []call{release}, in.target.calls())
}

func TestACallCutByACrashIsUnknownAndNeverRepeated(t *testing.T) {
	in := start(t)
	in.target.hang.Store(true)
	room := in.delegateRelease(release)
	cards := in.waitForCards()
	in.alice.telegram().press(cards[0], "Approve")
	waitFor(t, "the call to begin", func() bool { return len(in.target.calls()) == 1 })

	in.kill()
	in.target.hang.Store(false)
	in.start()
	room.waitForText(saysNotShipped)
	in.settle()
	in.crash()
	in.settle()

	const alarm = "The outcome of an action is unknown"
	assert.Equal(t, []call{release}, in.target.calls())
	assert.Equal(t, "unknown", in.proposal("p1").State)
	assert.Len(t, in.audited("proposal.unknown"), 1)
	assert.Len(t, room.with(alarm), 1, "alarms in the room")
	for _, p := range []*person{in.alice, in.bob} {
		assert.Len(t, p.toldOf(alarm), 1, "alarms for %s", p.name)
	}
	for i, c := range in.approverChats() {
		assert.Contains(t, c.reread(cards[i]).Text, "outcome unknown", c.name)
	}
	requests := in.model.Requests()
	assert.Contains(t, requests[len(requests)-1].LastOf(model.RoleTool).Content, "Do not repeat it")
}

func TestDecidingFromTheCommandLine(t *testing.T) {
	for name, stopped := range map[string]bool{"running": false, "stopped": true} {
		t.Run(name, func(t *testing.T) {
			in := start(t)
			room := in.delegateRelease(release)
			cards := in.waitForCards()
			if stopped {
				in.stop()
			}

			assert.Contains(t, in.cli("approvals", "list"), "p1")
			assert.Contains(t, in.cliError("approvals", "approve", "p1", "--as", "carol"), "only an approver")
			assert.Contains(t, in.cli("approvals", "approve", "p1", "--as", "alice"), "approved by alice via cli")
			assert.Contains(t, in.cliError("approvals", "reject", "p1", "--as", "bob"), "already approved by alice")
			if stopped {
				require.Empty(t, in.target.calls(), "the command line runs no call itself")
				in.start()
			}
			room.waitForText(saysShipped)
			in.settle()

			assert.Equal(t, []call{release}, in.target.calls())
			assert.Equal(t, []auditRow{{Actor: "person:alice", Channel: "cli", Origin: "cli", Action: "proposal.approved", Subject: "p1"}},
				in.audited("proposal.approved"))
			for i, c := range in.approverChats() {
				assert.Contains(t, c.reread(cards[i]).Text, "alice via cli", c.name)
				assert.Empty(t, c.cards(), c.name)
			}
		})
	}
}
