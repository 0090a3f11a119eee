package channeltest

import (
	"context"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

func opensThreads(h *harness) {
	threader, room := need[channel.Threader](h, h.adapter), need[Rooms](h, h.remote).Room()
	root := h.send(message(room, channel.Plain("the opening")))
	require.True(h.t, h.canThread(threader, room, root))

	thread := channel.Place{Chat: room.Chat, Thread: root.Ref.ID}
	assert.Equal(h.t, "the report", visibleText(h.send(message(thread, channel.Plain("the report")))))
	assert.Len(h.t, h.remote.Posts(room), 1, "only the opening belongs in the room")
	assert.True(h.t, h.canThread(threader, room, root), "a thread takes more than one reply")
	assert.False(h.t, h.canThread(threader, room, h.send(message(h.direct, channel.Plain("elsewhere")))), "that root is in another chat")
}

func noticesADeletedRoot(h *harness) {
	threader, room := need[channel.Threader](h, h.adapter), need[Rooms](h, h.remote).Room()
	deletions := need[Deletions](h, h.remote)
	root := h.send(message(room, channel.Plain("the opening")))
	deletions.DeletePost(root)
	assert.False(h.t, h.canThread(threader, room, root))
}

func (h *harness) canThread(threader channel.Threader, at channel.Place, root Post) (usable bool) {
	require.NoError(h.t, h.paced(func(ctx context.Context) (err error) {
		usable, err = threader.CanThread(ctx, at, root.Ref)
		return err
	}))
	return usable
}
