package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

func TestATaskKeepsItsThreadInRocketChatAcrossACrash(t *testing.T) {
	in := start(t)
	room := in.delegateRelease(release)
	card := in.alice.telegram().waitForCard()
	in.settle()
	in.crash()
	in.alice.telegram().press(card, "Approve")
	room.waitForText(saysShipped)

	inRoom := in.rc.Posts(in.rc.Room())
	require.Len(t, inRoom, 1)
	assert.Contains(t, inRoom[0].Text, "Task t1 is with ops")
	thread := in.carol.inRocketchat(channel.Place{Chat: in.rc.Room().Chat, Thread: inRoom[0].Ref.ID})
	assert.Equal(t, []string{saysWaiting, saysShipped}, texts(thread.posts()))

	in.model.Respond(echo)
	thread.say("and now?")
	thread.waitForText("Re: and now?")
	requests := in.model.Requests()
	assert.True(t, requests[len(requests)-1].Contains(saysShipped), "the follow-up knows the task's result")
}

func TestAReportIsSeenThoughItsOpeningWasDeleted(t *testing.T) {
	in := start(t)
	room := in.delegateRelease(release)
	in.rc.DeletePost(room.waitForText(saysWaiting))
	in.rc.DeletePost(room.waitForText("is with ops"))
	in.alice.telegram().press(in.alice.telegram().waitForCard(), "Approve")
	room.waitForText(saysShipped)
	assert.Equal(t, []string{saysShipped}, texts(in.rc.Posts(in.rc.Room())))
}
