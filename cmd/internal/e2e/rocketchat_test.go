package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

func TestRocketChatCatchesUpOnceAndInOrder(t *testing.T) {
	in := start(t)
	room := in.carol.inRocketchat(in.rc.Room())
	titles := []string{"first", "second", "third"}

	in.rc.SetDown(true)
	in.waitForChannel("rocketchat", channel.Degraded)
	for _, title := range titles {
		room.say("!delegate ops " + title)
	}
	in.rc.SetDown(false)
	room.waitForText("Re: third")
	in.settle()
	// A second catch-up must find nothing new.
	in.crash()
	in.settle()

	acknowledged := room.with("is with ops")
	require.Len(t, acknowledged, len(titles))
	for i, title := range titles {
		assert.Contains(t, acknowledged[i].Text, fmt.Sprintf("Task t%d is with ops: %s", i+1, title))
	}
	assert.Equal(t, []string{"Re: first", "Re: second", "Re: third"}, texts(room.with("Re:")))
	assert.Len(t, cliJSON[[]task](in, "task", "list", "--all"), len(titles))
}

func TestRocketChatComesUpAfterTheService(t *testing.T) {
	in := newInstance(t, withGrace("1s"))
	room := in.carol.inRocketchat(in.rc.Room())
	room.say(in.rc.Mention() + "history")
	in.rc.Advance(time.Minute)
	in.rc.SetDown(true)
	in.boot()

	in.carol.telegram().say("meanwhile")
	in.carol.telegram().waitForText("Re: meanwhile")
	in.alice.telegram().waitForText("Channel rocketchat is degraded")

	// People are on the server before the bot's next attempt to reach it.
	room.say(in.rc.Mention() + "early")
	in.rc.SetDown(false)
	in.waitForChannel("rocketchat", channel.OK)
	in.alice.telegram().waitForText("Channel rocketchat has recovered")
	room.say(in.rc.Mention() + "at last")
	room.waitForText("Re: at last")

	assert.Equal(t, []string{"Re: early", "Re: at last"}, texts(room.posts()))
}

func TestRocketChatAnswersInTheThread(t *testing.T) {
	in := start(t)
	thread := in.carol.inRocketchat(in.rc.Thread())

	thread.say(in.rc.Mention() + "live")
	thread.waitForText("Re: live")
	in.settle()
	in.rc.SetDown(true)
	thread.say(in.rc.Mention() + "in an outage")
	in.waitForChannel("rocketchat", channel.Degraded)
	in.rc.SetDown(false)
	thread.waitForText("Re: in an outage")
	in.settle()

	assert.Equal(t, []string{"Re: live", "Re: in an outage"}, texts(thread.posts()))
	assert.Empty(t, in.rc.Posts(in.rc.Room()))
}
