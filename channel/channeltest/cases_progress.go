package channeltest

import (
	"context"
	"crypto/rand"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

func deletes(h *harness) {
	deleter := need[channel.Deleter](h, h.adapter)
	status := message(h.direct, channel.Plain("working"), channel.Action{Label: "Stop", Command: "stop r1"})
	status.Status = true
	post := h.send(status)
	if editor, ok := h.adapter.(channel.Editor); ok {
		status.Text = channel.Plain("still working")
		require.NoError(h.t, h.paced(func(ctx context.Context) error { return editor.Edit(ctx, post.Ref, status) }))
		post = h.post(h.direct, post.Ref)
		assert.Equal(h.t, "still working", visibleText(post))
		assert.Equal(h.t, []string{"Stop"}, post.Buttons)
	}
	for range 2 {
		require.NoError(h.t, h.paced(func(ctx context.Context) error { return deleter.Delete(ctx, post.Ref) }))
		assert.Empty(h.t, h.remote.Posts(h.direct))
	}
}

func reacts(h *harness) {
	reactor, reactions := need[channel.Reactor](h, h.adapter), need[Reactions](h, h.remote)
	h.listen()
	h.remote.Say(h.direct, "seen?")
	e := h.event("seen?")
	for range 2 {
		require.NoError(h.t, h.paced(func(ctx context.Context) error { return reactor.React(ctx, e.Ref) }))
		assert.Equal(h.t, []string{"seen?"}, reactions.ReactedTo(h.direct))
	}
	h.remote.Say(h.direct, "next")
	h.expectEvents("seen?", "next")
}

func drafts(h *harness) {
	drafter, shown := need[channel.Drafter](h, h.adapter), need[Drafts](h, h.remote)
	draft := channel.Message{Key: rand.Text(), To: h.direct}
	texts := []string{"Vec<T>", "Vec<T> & more"}
	for _, text := range texts {
		draft.Text = channel.Plain(text)
		require.NoError(h.t, h.paced(func(ctx context.Context) error { return drafter.Draft(ctx, draft) }))
	}
	assert.Equal(h.t, texts, shown.Drafted(h.direct))
	assert.Empty(h.t, h.remote.Posts(h.direct), "a draft is no post")
}
