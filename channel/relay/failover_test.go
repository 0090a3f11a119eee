package relay_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/relay"
)

func TestStuckCardGetsACopyAndStuckNoticeMoves(t *testing.T) {
	scene(t, func(w *world) {
		failSends(w.a, always, false, fault(channel.NotSent))
		w.start()
		w.postCard(openCard("Ship?"), aliceOnA)
		w.post(aliceOnA, relay.Notice, "nudge")
		w.post(aliceOnA, relay.Answer, "answer")
		w.pass(59 * time.Second)
		assert.Empty(w, texts(w.b, direct))
		w.pass(time.Second)
		assert.Len(w, saying(w.b, direct, "Ship?"), 1)
		assert.Len(w, saying(w.b, direct, "nudge"), 1)
		status, err := relay.CardStatus(w.db, "p1")
		require.NoError(w, err)
		assert.Equal(w, []relay.CopyStatus{
			{Person: "alice", Channel: "a", Delivery: "pending", Trouble: "a is degraded: Cause of not-sent."},
			{Person: "alice", Channel: "b", Delivery: "delivered"},
		}, status)

		w.a.OnSend(nil)
		w.pass(time.Hour)
		assert.Len(w, saying(w.a, direct, "Ship?"), 1)
		assert.Empty(w, saying(w.a, direct, "nudge"))
		assert.Len(w, saying(w.a, direct, "answer"), 1)
		assert.Empty(w, saying(w.b, direct, "answer"))
		assert.Empty(w, texts(w.c, direct))
	})
}

func TestCardWhoseButtonsCannotBeHeardFollowsTheFallbackOrder(t *testing.T) {
	scene(t, func(w *world) {
		w.configure(func(c *relay.Config) { c.Fallback = []string{"c", "b"} })
		w.start()
		w.postCard(openCard("Ship?"), aliceOnA)
		w.a.FailRun(fault(channel.ChannelClosed))
		assert.Len(w, saying(w.c, direct, "Ship?"), 1)
		assert.Empty(w, texts(w.b, direct))
	})
}

func TestFailoverGoesPastEveryChannelThatRefuses(t *testing.T) {
	scene(t, func(w *world) {
		failSends(w.a, always, false, fault(channel.Refused))
		failSends(w.b, always, false, fault(channel.Refused))
		w.start()
		w.postCard(openCard("Ship?"), aliceOnA)
		w.post(aliceOnA, relay.Notice, "nudge")
		w.pass(time.Hour)
		assert.Len(w, saying(w.c, direct, "Ship?"), 1)
		assert.Len(w, saying(w.c, direct, "nudge"), 1)
		assert.Len(w, texts(w.c, direct), 2, "nothing was lost, so nothing is reported")
	})
}

func TestNoticeForAClosedRoomGoesToTheApprovers(t *testing.T) {
	scene(t, func(w *world) {
		failChat(w.a, room, fault(channel.ChatClosed))
		w.start()
		w.post(roomOnA, relay.Notice, "nudge")
		assert.Len(w, saying(w.a, direct, "nudge"), 1)
		assert.Empty(w, texts(w.a, bobs))
	})
}

func TestUnknownNoticeMovesAsAPossibleRepeat(t *testing.T) {
	scene(t, func(w *world) {
		failSends(w.a, always, false, fault(channel.Cut))
		w.start()
		w.post(aliceOnA, relay.Notice, "nudge")
		w.pass(10 * time.Second)
		require.Len(w, saying(w.b, direct, "nudge"), 1)
		assert.Contains(w, saying(w.b, direct, "nudge")[0], repeatMark)
	})
}

func TestCardWithNoOtherWayIsReportedAndSentWhenItsChatOpens(t *testing.T) {
	scene(t, func(w *world) {
		failChat(w.a, bobs, fault(channel.ChatClosed))
		w.start()
		w.postCard(openCard("Ship?"), bobOnA)
		assert.Len(w, saying(w.b, direct, "card about p1 for bob on a, failed"), 1)
		assert.Empty(w, saying(w.b, direct, "Ship?"))
		assert.Zero(w, w.copies()[0].ShownAt)

		w.a.OnSend(nil)
		w.a.SayAs("1002", bobs, "/start")
		assert.Len(w, saying(w.a, bobs, "Ship?"), 1)
		assert.Zero(w, w.counts())
	})
}
