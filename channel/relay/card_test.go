package relay_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/channeltest"
	"countersign/channel/relay"
	"countersign/store"
)

func (w *world) copies() []relay.Copy {
	copies, err := relay.Copies(w.db, "p1")
	require.NoError(w, err)
	return copies
}

func (w *world) redeems(code, person string) bool {
	_, valid, err := relay.CopyByCode(w.db, code, person)
	require.NoError(w, err)
	return valid
}

// assertClosed checks that alice's chat holds n posts, each with the text and no button.
func (w *world) assertClosed(f *channeltest.Fake, n int, text string) {
	w.Helper()
	assert.Len(w, saying(f, direct, text), n)
	require.Len(w, f.Posts(direct), n)
	for _, p := range f.Posts(direct) {
		assert.Empty(w, p.Buttons)
	}
}

func TestEachCopyHasItsOwnCodeAndIsRewritten(t *testing.T) {
	scene(t, func(w *world) {
		w.b.Limits.Prefix = "!"
		w.start()
		w.postCard(openCard("Ship?"), aliceOnA, aliceOnB, aliceOnA)
		copies := w.copies()
		require.Len(w, copies, 2)
		assert.NotEqual(w, copies[0].Code, copies[1].Code)
		assert.Len(w, saying(w.a, direct, "/approve "+copies[0].Code), 1)
		assert.Len(w, saying(w.b, direct, "!approve "+copies[1].Code), 1)
		assert.True(w, w.redeems(strings.ToLower(copies[0].Code), "alice"))
		assert.False(w, w.redeems(copies[0].Code, "bob"))
		at, _, err := relay.CopyAt(w.db, aliceOnB, w.b.Posts(direct)[0].Ref.ID)
		require.NoError(w, err)
		assert.Equal(w, copies[1].Code, at.Code)

		w.rewrite(closedCard("Approved"))
		w.assertClosed(w.a, 1, "Approved")
		w.assertClosed(w.b, 1, "Approved")
	})
}

func TestCopyInFlightCatchesUp(t *testing.T) {
	scene(t, func(w *world) {
		release := holdSends(w.a)
		w.start()
		w.postCard(openCard("Ship?"), aliceOnA)
		w.rewrite(closedCard("Approved"))
		release(nil)
		w.assertClosed(w.a, 1, "Approved")
	})
}

func TestEditInFlightIsFollowedByTheNewestText(t *testing.T) {
	scene(t, func(w *world) {
		w.a.OnEdit(func(channel.Ref) error { time.Sleep(time.Second); return nil })
		w.start()
		w.postCard(openCard("Ship?"), aliceOnA)
		for _, text := range []string{"Approved", "Running", "Done"} {
			w.rewrite(closedCard(text))
		}
		w.pass(2 * time.Second)
		w.assertClosed(w.a, 1, "Done")
		assert.Zero(w, w.counts())
	})
}

func TestCardThatClosesUnsentIsDropped(t *testing.T) {
	for _, failure := range []channel.Failure{channel.NotSent, channel.Refused} {
		scene(t, func(w *world) {
			w.postCard(openCard("Ship?"), aliceOnA)
			w.rewrite(closedCard("Expired"))
			release := holdSends(w.a)
			w.start()
			w.postCard(openCard("Ship now?"), aliceOnA)
			w.rewrite(closedCard("Expired"))
			release(fault(failure))
			w.pass(30 * time.Second)
			assert.Empty(w, texts(w.a, direct))
			assert.Empty(w, texts(w.b, direct))
			assert.Zero(w, w.counts())
		})
	}
}

func TestNewTextIsSentWhereItCannotBeEdited(t *testing.T) {
	for name, hinder := range map[string]func(*world){
		"no editor":    func(w *world) { w.adapterA = bare{w.a} },
		"edit refused": func(w *world) { w.a.OnEdit(func(channel.Ref) error { return fault(channel.Refused) }) },
	} {
		t.Run(name, func(t *testing.T) {
			scene(t, func(w *world) {
				hinder(w)
				w.start()
				w.postCard(openCard("Ship?"), aliceOnA)
				w.rewrite(closedCard("Approved"))
				w.rewrite(closedCard("Done"))
				assert.Equal(w, []string{"Approved", "Done"}, texts(w.a, direct)[1:])
				assert.Zero(w, w.counts())
			})
		})
	}
}

func TestAPressClosesAPostWhoseIDWasLostThoughNoDoubtIsLeft(t *testing.T) {
	scene(t, func(w *world) {
		answer, sends := make(chan struct{}), 0
		w.a.OnSend(func(channel.Message) (bool, error) {
			if sends++; sends == 2 {
				<-answer
			}
			return true, fault(channel.Cut)
		})
		w.start()
		w.postCard(openCard("Ship?"), aliceOnA)
		w.pass(time.Second)
		// This settles the row while its repeat is on its way, and that one's answer is lost too.
		w.a.Press(w.a.Posts(direct)[0], "Approve")
		w.pass(time.Second)
		close(answer)
		w.pass(time.Second)
		w.rewrite(closedCard("Approved"))
		w.pass(time.Second)

		w.a.Press(w.a.Posts(direct)[1], "Approve")
		w.pass(time.Second)
		w.assertClosed(w.a, 2, "Approved")
	})
}

func TestPressSettlesAnUnknownSend(t *testing.T) {
	for wait, posts := range map[time.Duration]int{0: 1, time.Second: 2} {
		scene(t, func(w *world) {
			failSends(w.a, 1, true, fault(channel.Cut))
			w.start()
			w.postCard(openCard("Ship?"), aliceOnA)
			w.pass(wait)
			assert.Equal(w, 1, w.counts().Unknown)
			w.a.Press(w.a.Posts(direct)[0], "Approve")
			w.pass(time.Second)
			assert.Zero(w, w.counts())
			assert.Equal(w, []string{"noted"}, w.a.Notes())
			w.rewrite(closedCard("Approved"))
			w.assertClosed(w.a, posts, "Approved")
		})
	}
}

func TestVoidCopyIsBlankedAndStaysSo(t *testing.T) {
	scene(t, func(w *world) {
		w.start()
		w.postCard(openCard("Ship?"), aliceOnA, bobOnA)
		void := w.copies()[0]
		w.write(func(tx *store.Tx) error { return w.outbox.Void(tx, void) })
		w.rewrite(openCard("Ship still?"))
		assert.False(w, w.redeems(void.Code, "alice"))
		w.assertClosed(w.a, 1, "no longer valid")
		assert.Len(w, saying(w.a, bobs, "Ship still?"), 1)
	})
}

func TestNewerCardRetiresTheOlder(t *testing.T) {
	scene(t, func(w *world) {
		w.start()
		w.postCard(openCard("Ship?"), aliceOnA)
		w.postCard(relay.Card{Subject: "p1", Choices: openCard("").Choices}, aliceOnB)
		w.assertClosed(w.a, 1, "A newer card replaces this one.")
		require.Len(w, w.b.Posts(direct), 1)
		assert.Equal(w, []string{"Approve"}, w.b.Posts(direct)[0].Buttons)
	})
}
