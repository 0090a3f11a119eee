package rocketchat

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/rocketchat/internal/servertest"
	"countersign/channel"
	"countersign/channel/channeltest"
)

func TestStatusEditsLeaveTheMethodToCards(t *testing.T) {
	r := newRig(t)
	status := note(r.alice, "working")
	status.Status, status.Actions = true, []channel.Action{{Label: "Stop", Command: "stop r1"}}
	ref := r.send(status)
	for step := range 30 {
		status.Text = channel.Plain(fmt.Sprint("step ", step))
		require.NoError(t, r.bot.Edit(t.Context(), ref, status))
	}
	assert.Equal(t, []channeltest.Post{{Ref: ref, Text: "step 29", Buttons: []string{"Stop"}}}, r.Posts(r.alice))
	assert.Zero(t, r.calls("method.call"))

	status.Text, status.Actions = channel.Plain("done"), nil
	require.NoError(t, r.bot.Edit(t.Context(), ref, status))
	assert.Equal(t, []channeltest.Post{{Ref: ref, Text: "done"}}, r.Posts(r.alice))
}

func TestDeleteWhereDeletingIsOff(t *testing.T) {
	r := newRig(t, servertest.WithoutDeleting())
	ref := r.send(note(r.Room(), "working"))
	r.Say(channel.Place{Chat: ref.Chat, Thread: ref.ID}, "a reply")
	failsWith(t, r.bot.Delete(t.Context(), ref), channel.Refused, "delete-refused")
	assert.Len(t, r.Posts(r.Room()), 1)

	r.Delete(ref.ID)
	require.NoError(t, r.bot.Delete(t.Context(), ref), "only a note of the removal is left")
	r.SetDown(true)
	failsWith(t, r.bot.Delete(t.Context(), ref), channel.NotSent, "unreachable")
}

func TestARefusedReactionClosesNoChat(t *testing.T) {
	r := newRig(t)
	ref := r.SayAsStranger(r.Room(), "hello")
	r.SetRoomState(r.Room(), servertest.RoomState{Muted: true})
	failsWith(t, r.bot.React(t.Context(), ref), channel.Refused, "refused")
	assert.Empty(t, r.ReactedTo(r.Room()))
}
