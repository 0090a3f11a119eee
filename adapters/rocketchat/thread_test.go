package rocketchat

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/rocketchat/internal/servertest"
	"countersign/channel"
)

func TestARootCountsUnderEitherNameOfItsRoomUntilItIsDeleted(t *testing.T) {
	r := newRig(t)
	root := r.send(note(channel.Place{Chat: "#ops"}, "opening"))
	r.send(note(channel.Place{Chat: "#ops", Thread: root.ID}, "reply"))
	canThread := func(at channel.Place) bool {
		usable, err := r.bot.CanThread(t.Context(), at, root)
		require.NoError(t, err)
		return usable
	}
	assert.True(t, canThread(channel.Place{Chat: "#ops"}))
	assert.True(t, canThread(r.Room()))
	assert.False(t, canThread(r.AddRoom("other")))
	r.Delete(root.ID)
	assert.False(t, canThread(r.Room()), "only a note of the removal is left")
}

func TestReadThreadPagesPastWhatNobodySees(t *testing.T) {
	r := newRig(t, servertest.WithMaxCount(2))
	root := r.Alert(r.Room(), "Disk full", "on db1", nil)
	thread := channel.Place{Chat: root.Chat, Thread: root.ID}
	for i := range 5 {
		r.Say(thread, fmt.Sprint("reply ", i))
		r.SystemMessage(r.Account(), r.Room(), "message_pinned", "")
		r.PostAs(r.Account(), thread, "", fields{"t": "rm"})
		r.PostAs(r.Account(), thread, "an earlier version", fields{"_hidden": true})
	}
	read := func(limit int) (texts []string) {
		quotes, err := r.bot.ReadThread(t.Context(), channel.Place{Chat: "#ops", Thread: root.ID}, limit)
		require.NoError(t, err)
		for _, q := range quotes {
			texts = append(texts, q.Text)
		}
		return texts
	}
	assert.Equal(t, []string{"Disk full\non db1", "reply 2", "reply 3", "reply 4"}, read(3))
	assert.Len(t, read(50), 6)
	r.Delete(root.ID)
	assert.Equal(t, []string{"reply 4"}, read(1))
}

func TestReadThreadStaysInItsRoom(t *testing.T) {
	r := newRig(t)
	secret := r.send(note(r.alice, "private"))
	r.Say(channel.Place{Chat: r.Account(), Direct: true, Thread: secret.ID}, "private too")
	for _, root := range []string{secret.ID, "missing"} {
		quotes, err := r.bot.ReadThread(t.Context(), channel.Place{Chat: r.Room().Chat, Thread: root}, 10)
		failsWith(t, err, channel.Refused, "refused")
		assert.Empty(t, quotes)
	}
	assert.Zero(t, r.calls("chat.getThreadMessages"))
}

func TestReadThreadWithThreadsOffClosesNoChat(t *testing.T) {
	r := newRig(t, servertest.WithoutThreads())
	_, err := r.bot.ReadThread(t.Context(), r.Thread(), 10)
	failsWith(t, err, channel.Refused, "refused")
}
