package rocketchat

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
