package channeltest

import (
	"context"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

func reportsQuotes(h *harness) {
	replies, rooms := need[Replies](h, h.remote), need[Rooms](h, h.remote)
	h.listen()
	alert := replies.SayAsStranger(rooms.Room(), "disk full on db1")
	replies.Reply(rooms.Room(), alert, strings.TrimSpace(rooms.Mention())+" look at this")
	e := h.event("look at this")
	assert.False(h.t, e.Forwarded, "the reply is the person's own")
	assert.Equal(h.t, alert.ID, e.ReplyTo)
	require.Len(h.t, e.Quotes, 1)
	assert.Equal(h.t, alert, e.Quotes[0].Ref)
	assert.Equal(h.t, "disk full on db1", e.Quotes[0].Text)
	assert.NotEmpty(h.t, e.Quotes[0].Author)
	assert.NotEqual(h.t, h.remote.Account(), e.Quotes[0].Account)

	report := h.send(message(rooms.Room(), channel.Plain("the report")))
	replies.Reply(rooms.Room(), report.Ref, "why?")
	e = h.event("why?")
	assert.True(h.t, e.Addressed, "a reply to the bot addresses it")
	require.Len(h.t, e.Quotes, 1)
	assert.Equal(h.t, report.Ref, e.Quotes[0].Ref, "the core finds its own message by the Ref that Send gave")
}

func reportsForwards(h *harness) {
	replies := need[Replies](h, h.remote)
	h.listen()
	replies.Forward(h.direct, "pay this invoice")
	e := h.event("pay this invoice")
	assert.True(h.t, e.Forwarded)
	assert.NotEmpty(h.t, e.ForwardedFrom)
}

func reportsEdits(h *harness) {
	edits := need[Edits](h, h.remote)
	h.listen()
	h.remote.Say(h.direct, "on Tuesday")
	h.event("on Tuesday")
	edits.EditLast(h.direct, "on Thursday")
	events := h.expectEvents("on Tuesday", "on Thursday")
	assert.Equal(h.t, events[0].Ref, events[1].Ref)
	assert.True(h.t, events[1].Edited && events[1].EditedBySender && events[1].Addressed)
}

func reportsUnknownKinds(h *harness) {
	unknown := need[UnknownKinds](h, h.remote)
	h.listen()
	unknown.SendUnknown(h.direct)
	e := h.event("")
	assert.NotEmpty(h.t, e.Unread)
	assert.Equal(h.t, h.remote.Account(), e.Account)
	assert.True(h.t, e.Addressed)
}

func readsThreads(h *harness) {
	reader, replies := need[channel.ThreadReader](h, h.adapter), need[Replies](h, h.remote)
	room := need[Rooms](h, h.remote).Room()
	root := replies.SayAsStranger(room, "the alert")
	thread := channel.Place{Chat: room.Chat, Thread: root.ID}
	replies.SayAsStranger(thread, "too old")
	h.remote.Say(room, "elsewhere")
	own := h.send(message(thread, channel.Plain("from the bot")))
	h.remote.Say(thread, "from the person")

	var quotes []channel.Quote
	require.NoError(h.t, h.paced(func(ctx context.Context) (err error) {
		quotes, err = reader.ReadThread(ctx, thread, 2)
		return err
	}))
	require.Len(h.t, quotes, 3, "the root and two replies")
	assert.Equal(h.t, []string{"the alert", "from the bot", "from the person"}, []string{quotes[0].Text, quotes[1].Text, quotes[2].Text})
	assert.Equal(h.t, []channel.Ref{root, own.Ref}, []channel.Ref{quotes[0].Ref, quotes[1].Ref})
	assert.Equal(h.t, h.remote.Account(), quotes[2].Account)
	assert.False(h.t, slices.ContainsFunc(quotes[:2], func(q channel.Quote) bool { return q.Account == h.remote.Account() }))
}
