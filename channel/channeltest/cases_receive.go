package channeltest

import (
	"io"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

func receivesInOrder(h *harness) {
	prefix := h.adapter.Traits().Prefix
	require.Contains(h.t, []string{"/", "!"}, prefix)
	h.listen()
	texts := []string{"same", "same", prefix + "status now", "Vec<T> & a_b *c* 😀", "last"}
	for _, text := range texts {
		h.remote.Say(h.direct, text)
	}
	for _, e := range h.expectEvents(texts...) {
		assert.NotEmpty(h.t, e.ID)
		assert.NotEmpty(h.t, e.Ref.ID)
		assert.Equal(h.t, channel.Posted, e.Kind)
		assert.Equal(h.t, h.remote.Account(), e.Account)
		assert.Equal(h.t, h.direct, e.Place)
		assert.True(h.t, e.Addressed, "a direct message is addressed to the bot")
		assert.False(h.t, e.Forwarded || e.Edited, "a new message is neither forwarded nor edited")
	}
}

func offersARefusedEventAgain(h *harness) {
	h.listen()
	h.inbox.refuse("first")
	h.remote.Say(h.direct, "first")
	h.remote.Say(h.direct, "second")
	r := h.await("Run to fail, and the next to offer the event again", func(r record) bool {
		return len(r.refused) >= 2 && len(r.runErrors) > 0
	})
	require.Error(h.t, r.runErrors[0])

	h.stop()
	h.inbox.refuse("")
	h.start()
	accepted := h.expectEvents("first", "second")[0]
	for _, e := range r.refused {
		assert.Equal(h.t, accepted.ID, e.ID, "an event keeps its id")
	}
}

func resumesAfterAStop(h *harness) {
	h.listen()
	h.remote.Say(h.direct, "before")
	h.event("before")
	h.stop()
	h.remote.Say(h.direct, "meanwhile")
	h.start()
	h.event("meanwhile")
	h.remote.Say(h.direct, "after")
	h.expectEvents("before", "meanwhile", "after")
}

func roomsAndThreads(h *harness) {
	rooms := need[Rooms](h, h.remote)
	room, thread := rooms.Room(), rooms.Thread()
	mention := strings.TrimSpace(rooms.Mention()) + " "
	h.listen()
	h.remote.Say(room, "among ourselves")
	for text, at := range map[string]channel.Place{"in the room": room, "in the thread": thread} {
		h.remote.Say(at, mention+text)
		e := h.event(text)
		assert.Equal(h.t, at, e.Place)
		assert.Equal(h.t, h.remote.Account(), e.Account)
		assert.True(h.t, e.Addressed, "a mention addresses the bot")
		assert.Equal(h.t, "answer "+text, visibleText(h.send(message(e.Place, channel.Plain("answer "+text)))))
	}
	assert.Len(h.t, h.remote.Posts(thread), 1, "only one answer belongs in the thread")
	assert.Empty(h.t, h.remote.Posts(h.direct))
	for _, e := range h.inbox.snapshot().events {
		// A service may keep such a message from the bot altogether.
		if e.Text == "among ourselves" {
			assert.False(h.t, e.Addressed, "talk in a room is not addressed to the bot")
		}
	}
}

func ignoresItsOwnMessages(h *harness) {
	h.listen()
	h.send(message(h.direct, channel.Plain("from the bot")))
	h.remote.Say(h.direct, "from the person")
	h.expectEvents("from the person")
}

func reportsAlive(h *harness) {
	h.listen()
	r := h.await("a call of Alive", func(r record) bool { return r.alive > 0 })
	assert.Empty(h.t, r.runErrors, "Run goes on while the service is healthy")
}

func stopsOnCancel(h *harness) {
	h.start()
	h.stop() // while it connects
	h.listen()
	h.stop() // while it waits
}

func receivesFiles(h *harness) {
	uploads, downloader := need[Uploads](h, h.remote), need[channel.Downloader](h, h.adapter)
	h.listen()
	file := sampleFile()
	uploads.Upload(h.direct, "the caption", file)
	e := h.event("the caption")
	require.Len(h.t, e.Files, 1)
	assert.Equal(h.t, file.Name, e.Files[0].Name)

	h.stop()
	body, err := downloader.Download(h.ctx(), channel.Attachment{ID: e.Files[0].ID, Name: e.Files[0].Name})
	require.NoError(h.t, err)
	defer body.Close()
	data, err := io.ReadAll(body)
	require.NoError(h.t, err)
	assert.Equal(h.t, file.Data, data)

	_, err = downloader.Download(h.ctx(), channel.Attachment{ID: "missing", Name: "missing.txt"})
	assert.Error(h.t, err, "a file that does not exist")
	h.checkSecrecy(err)
}

func sampleFile() channel.File {
	return channel.File{Name: "the report.bin", Data: []byte("one\r\n\x00\xff two")}
}
