package relay_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
)

func TestEventTakesEffectOncePerChannel(t *testing.T) {
	scene(t, func(w *world) {
		e := channel.Event{ID: "1", Account: "1001", Place: direct, Text: "hi\xff"}
		w.a.Emit(e)
		w.a.Emit(e)
		w.start()
		w.pass(2 * time.Minute)
		w.a.Emit(e)
		w.start()
		require.Len(w, w.events(), 1)
		assert.Equal(w, aliceOnA, w.events()[0].Address())
		assert.Equal(w, "hi\uFFFD", w.events()[0].Text)
		w.b.Emit(e)
		assert.Len(w, w.events(), 2)
	})
}

func TestStrangersGetNothing(t *testing.T) {
	scene(t, func(w *world) {
		w.start()
		theirs := channel.Place{Chat: "666", Direct: true}
		w.a.SayAs("666", theirs, "/status")
		w.a.SayAs("", room, "@bot anonymous")
		w.b.SayAs("1002", bobs, "bob's id on another channel")
		w.a.Emit(channel.Event{Kind: channel.Closed, Place: theirs, Problem: fault(channel.ChatClosed).Problem})
		assert.Empty(w, w.events())
		assert.Empty(w, texts(w.a, theirs))
		assert.Equal(w, channel.OK, w.health().State)
	})
}

func TestAWarningIsToldOnceAndLeavesTheChannelOK(t *testing.T) {
	scene(t, func(w *world) {
		w.start()
		warning := channel.Event{ID: "w1", Kind: channel.Warning, Problem: fault(channel.NotSent).Problem}
		w.a.Emit(warning)
		w.a.Emit(warning)
		w.pass(time.Minute)
		told := append(saying(w.a, direct, "Channel a has a problem"), saying(w.b, direct, "Channel a has a problem")...)
		require.Len(w, told, 1)
		assert.Contains(w, told[0], warning.Problem.Cause)
		assert.Contains(w, told[0], warning.Problem.Remedy)
		assert.Empty(w, w.events())
		assert.Equal(w, channel.OK, w.health().State)
		rows, err := audit.Latest(w.db, "a", 1)
		require.NoError(w, err)
		require.Len(w, rows, 1)
		assert.Equal(w, "channel.warned", rows[0].Action)
	})
}

func TestFailingHandlerChangesNothingAndHoldsUpNothing(t *testing.T) {
	scene(t, func(w *world) {
		w.handle = func(tx *store.Tx, in relay.Incoming) (string, error) {
			err := w.outbox.Post(tx, in.Address(), relay.Outgoing{Kind: relay.Reply, Text: channel.Plain("did " + in.Text)})
			switch in.Text {
			case "panic":
				panic("handler bug")
			case "fail":
				return "", errors.New("handler error")
			}
			return "", err
		}
		w.start()
		for _, text := range []string{"panic", "fail", "work"} {
			w.a.Say(direct, text)
		}
		assert.Len(w, saying(w.a, direct, "changed nothing"), 2)
		assert.Equal(w, []string{"did work"}, saying(w.a, direct, "did "))
	})
}

// scripted is an adapter whose Run is the test's.
type scripted struct {
	channel.Adapter
	run func(context.Context, channel.Inbox) error
}

func (s scripted) Run(ctx context.Context, in channel.Inbox) error { return s.run(ctx, in) }

func TestBatchIsStoredWholeOrNotAtAll(t *testing.T) {
	scene(t, func(w *world) {
		var in channel.Inbox
		w.adapterA = scripted{w.a, func(ctx context.Context, inbox channel.Inbox) error {
			in = inbox
			return w.a.Run(ctx, inbox)
		}}
		w.start()
		ctx, good := w.Context(), channel.Event{ID: "1", Kind: channel.Posted, Account: "1001", Place: direct}
		require.NoError(w, in.Accept(ctx, channel.Batch{Cursors: map[string]string{"x": "1", "y": "1"}}))
		require.NoError(w, in.Accept(ctx, channel.Batch{Cursors: map[string]string{"y": ""}}))
		require.Error(w, in.Accept(ctx, channel.Batch{Events: []channel.Event{good, {}}, Cursors: map[string]string{"x": "2"}}))
		cursors, err := in.Cursors(ctx)
		require.NoError(w, err)
		assert.Equal(w, map[string]string{"x": "1"}, cursors)
		assert.Empty(w, w.events())
	})
}

func movedTo(chat string) error {
	err := fault(channel.NotSent)
	err.MovedTo = chat
	return err
}

func TestMovedChatKeepsItsFirstID(t *testing.T) {
	scene(t, func(w *world) {
		second, third := channel.Place{Chat: "-2"}, channel.Place{Chat: "-3"}
		failChat(w.a, room, movedTo(second.Chat))
		w.start()
		w.post(roomOnA, relay.Answer, "one")
		assert.Equal(w, []string{"one"}, texts(w.a, second))

		w.a.Emit(channel.Event{Kind: channel.Moved, Place: second, MovedTo: third.Chat})
		w.a.Say(third, "@bot hello")
		require.Len(w, w.events(), 1)
		assert.Equal(w, room, w.events()[0].Place)
		w.start()
		w.post(roomOnA, relay.Answer, "two")
		assert.Equal(w, []string{"two"}, texts(w.a, third))
	})
}

func TestCardLeftBehindInAMovedChatIsUpdatedInTheNewOne(t *testing.T) {
	scene(t, func(w *world) {
		w.start()
		w.postCard(openCard("Ship?"), roomOnA)
		w.a.OnEdit(func(channel.Ref) error { return movedTo("-2") })
		w.rewrite(closedCard("Approved"))
		w.post(roomOnA, relay.Answer, "next")
		assert.Equal(w, []string{"Approved", "next"}, texts(w.a, channel.Place{Chat: "-2"}))
	})
}

func TestMenuTypingAndDownload(t *testing.T) {
	scene(t, func(w *world) {
		w.start()
		assert.Equal(w, w.Menu(), w.a.Commands())

		ctx, cancel := context.WithTimeout(w.Context(), 10*time.Second)
		defer cancel()
		defer w.connA.Typing(ctx, room)()
		w.pass(time.Second)
		assert.True(w, w.a.IsTyping(room))
		w.pass(10 * time.Second)
		assert.False(w, w.a.IsTyping(room))

		w.a.Upload(direct, "", channel.File{Name: "x.txt", Data: []byte("content")})
		require.NoError(w, w.connA.Download(w.Context(), w.events()[0].Files[0], func(r io.Reader) error {
			data, err := io.ReadAll(r)
			assert.Equal(w, "content", string(data))
			return err
		}))
	})
}
