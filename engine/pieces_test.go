package engine_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
)

// emit sends events as Carol, 100 ms apart.
func emit(w *World, at channel.Place, events ...channel.Event) {
	for _, e := range events {
		e.Account, e.Place, e.SentAt, e.Addressed = Carol, at, time.Now(), e.Addressed || at.Direct
		e.Ref = channel.Ref{Chat: at.Chat, ID: cmp.Or(e.Ref.ID, rand.Text())}
		w.Chat.Emit(e)
		w.Wait(100 * time.Millisecond)
	}
}

func TestAMessageInPiecesIsOneRequest(t *testing.T) {
	long := strings.Repeat("a", 4000)
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetScript(AnswersAfter(0, "Read."))
		emit(w, Room, channel.Event{Text: long + Secret[:8], Unfinished: true, Addressed: true})
		w.Crash(0)
		emit(w, Room, channel.Event{Text: Secret[8:] + long, Unfinished: true}, channel.Event{Text: "/stop and the rest"})
		require.Len(t, w.Requests(), 1)
		assert.Contains(t, w.LastInput(), long+"[secret]"+long+"/stop and the rest")

		emit(w, Room, channel.Event{Text: "/delegate ops " + long, Unfinished: true}, channel.Event{Text: " the end"})
		assert.Equal(t, long+" the end", w.Task("t1").Text)
	})
}

func TestAPieceWithoutASequelWaitsOnlyAMoment(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		emit(w, DM(Carol), channel.Event{Text: "long\n", Unfinished: true})
		assert.Empty(t, w.Requests())
		assert.NotEmpty(t, w.Say(Bob, DM(Bob), "an ordinary message waits for nothing"))
		w.Crash(time.Hour)
		assert.Regexp(t, `long$`, w.Transcript(DM(Carol)))

		emit(w, DM(Carol), channel.Event{Text: "another", Unfinished: true})
		w.ChangePeople(Without(Carol))
		w.Wait(2 * time.Second)
		assert.Len(t, w.Requests(), 2, "whoever is removed is out at once")
	})
}

func TestAnAlbumInAGroupIsOneRequest(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		photo := func(name string) []channel.Attachment { return []channel.Attachment{{ID: name, Name: name}} }
		emit(w, Room, channel.Event{Album: "a", Files: photo("one")}, channel.Event{Album: "a", Files: photo("two"), Text: "compare", Addressed: true},
			channel.Event{Album: "a", Files: photo("three")})
		w.Wait(2 * time.Second)
		require.Len(t, w.Requests(), 1)
		assert.Regexp(t, `(?s)compare.*one.*two.*three`, w.LastInput())
	})
}

func TestAQuestionAndItsForwardGetOneAnswer(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
			time.Sleep(time.Second)
			return Obey(ctx, r)
		})
		emit(w, Room, channel.Event{Text: "is this true?", Addressed: true}, channel.Event{Text: "it rains", Forwarded: true, ForwardedFrom: "The News"})
		assert.Len(t, w.Requests(), 1, "the question did not wait")
		w.Wait(4 * time.Second)
		require.Len(t, w.Chat.Posts(Room), 1)
		assert.Regexp(t, `(?s)is this true\?.*From The News:\nit rains`, w.Transcript(Room))
		assert.EqualValues(t, 2_000_000, w.RunReport("r1").CostNano, "the answer that was dropped is paid for")

		emit(w, Room, channel.Event{Text: "meant for the others", Forwarded: true})
		assert.Len(t, w.Requests(), 2)
	})
}

func TestAnEditIsReadOnceAndIsNeverACommand(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		edit := func(text string, bySender bool) string {
			return w.Hear(DM(Carol), func() {
				emit(w, DM(Carol), channel.Event{Ref: channel.Ref{ID: "m"}, Text: text, Edited: true, EditedBySender: bySender})
			})
		}
		emit(w, DM(Carol), channel.Event{Ref: channel.Ref{ID: "m"}, Text: "on Tuesday"})
		assert.Empty(t, edit("on Tuesday", true))
		assert.Regexp(t, `(?s)has edited.*on Thursday`, edit("on Thursday", true))
		assert.Contains(t, edit("on Tuesday", true), "on Tuesday")
		assert.Contains(t, edit("on Friday", false), "someone else may have edited it")
		assert.Contains(t, edit("/delegate ops go", true), "not acted on as a command")
		assert.Len(t, w.Requests(), 3)
	})
}

func TestAnEditThatAddsTheMentionIsReadWithItsFile(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		message := channel.Event{Ref: channel.Ref{ID: "m"}, Text: "read this", Files: []channel.Attachment{{ID: "f", Name: "plan.pdf"}}}
		emit(w, Room, message)
		message.Edited, message.EditedBySender, message.Addressed = true, true, true
		emit(w, Room, message, message)
		require.Len(t, w.Requests(), 1)
		assert.Regexp(t, `(?s)read this.*plan.pdf`, w.LastInput())
	})
}

func TestWhatCannotBeReadIsSaid(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		emit(w, DM(Carol), channel.Event{Unread: "a hologram"})
		assert.Equal(t, "I cannot read a hologram; send it as text or as a file.", w.Transcript(DM(Carol)))
		emit(w, DM(Carol), channel.Event{Unread: "a smell", Text: "and this"})
		assert.Contains(t, w.Transcript(DM(Carol)), "I could not read a smell in your message")
		assert.Regexp(t, `(?s)and this.*could not be read`, w.LastInput())
		emit(w, Room, channel.Event{Unread: "a hologram"})
		assert.Empty(t, w.Transcript(Room))
	})
}
