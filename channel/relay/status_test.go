package relay_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (w *world) showStatus(text string) {
	w.write(func(tx *store.Tx) error {
		return w.outbox.ShowStatus(tx, relay.Status{Subject: "r1", To: aliceOnA, Text: channel.Plain(text), Actions: []channel.Action{{Label: "Stop", Command: "stop r1"}}})
	})
}

func (w *world) endStatus() { w.write(func(tx *store.Tx) error { return relay.EndStatus(tx, "r1") }) }

func (w *world) shownToAlice() (all []string) {
	for _, p := range w.a.Posts(direct) {
		all = append(all, p.Text)
	}
	return all
}

func TestAStatusKeepsToTheFloodLimitsAndDelaysNoMessage(t *testing.T) {
	scene(t, func(w *world) {
		rate := channel.Rate{Count: 3, Per: 3 * time.Second}
		w.a.Limits.Pace.Direct = []channel.Rate{rate}
		var requests []time.Time
		var mu sync.Mutex
		count := func() {
			mu.Lock()
			defer mu.Unlock()
			requests = append(requests, time.Now())
		}
		w.a.OnSend(func(channel.Message) (bool, error) { count(); return true, nil })
		w.a.OnEdit(func(channel.Ref) error { count(); time.Sleep(2 * time.Second); return nil })
		w.start()
		odds := rand.New(rand.NewPCG(1, 2))
		for i := range 40 {
			for range 4 {
				w.showStatus(fmt.Sprint("step ", i))
				w.pass(800*time.Millisecond + time.Duration(odds.IntN(1000))*time.Millisecond)
			}
			before := len(w.a.Posts(direct))
			w.post(aliceOnA, relay.Answer, "one", "two")
			require.Len(t, w.a.Posts(direct), before+2, "both go out at once")
		}
		w.pass(time.Minute)
		assert.Equal(t, "step 39", w.shownToAlice()[0])
		mu.Lock()
		defer mu.Unlock()
		assert.Greater(t, len(requests), 100)
		for i := rate.Count; i < len(requests); i++ {
			assert.GreaterOrEqual(t, requests[i].Sub(requests[i-rate.Count]), rate.Per)
		}
	})
}

func TestAStatusThatCannotBeDeletedSaysThatItIsOver(t *testing.T) {
	scene(t, func(w *world) {
		w.start()
		w.showStatus("working")
		failures := []channel.Failure{channel.ServerError, channel.Refused}
		w.a.OnEdit(func(channel.Ref) (err error) {
			if len(failures) > 0 {
				err, failures = &channel.Error{Failure: failures[0]}, failures[1:]
			}
			return err
		})
		w.endStatus()
		assert.Equal(t, []string{"working"}, w.shownToAlice())
		w.pass(time.Minute)
		assert.Equal(t, []string{"No longer working on r1."}, w.shownToAlice())
		assert.Empty(t, w.a.Posts(direct)[0].Buttons)
		assert.Equal(t, channel.OK, w.health().State)
		assert.Zero(t, w.counts())
	})
}

func TestAStatusOfUnknownOutcomeIsNeverPostedTwice(t *testing.T) {
	for _, finds := range []bool{true, false} {
		scene(t, func(w *world) {
			if finds {
				w.adapterA = w.a.WithFinder()
			}
			w.start()
			w.a.OnSend(func(channel.Message) (bool, error) { return true, errors.New("cut") })
			w.showStatus("one")
			w.a.OnSend(nil)
			w.start()
			w.showStatus("two")
			w.pass(time.Minute)
			require.Len(t, w.a.Posts(direct), 1)
			w.endStatus()
			if !finds {
				w.a.Press(w.a.Posts(direct)[0], "Stop")
			}
			w.pass(time.Minute)
			assert.Empty(t, w.shownToAlice())
		})
	}
}

func TestAStatusShowsNothingToSomeoneWhoHasBeenRemoved(t *testing.T) {
	scene(t, func(w *world) {
		w.start()
		w.showStatus("one")
		w.list(bob)
		w.showStatus("two")
		w.pass(time.Minute)
		assert.Equal(t, []string{"one"}, w.shownToAlice())
		w.endStatus()
		assert.Empty(t, w.shownToAlice())
	})
}

func TestAReplyIsTracedToAnyPartOfOurMessage(t *testing.T) {
	scene(t, func(w *world) {
		w.start()
		long := strings.TrimSpace(strings.Repeat("word ", 1500))
		w.send(aliceOnA, relay.Outgoing{Kind: relay.Answer, Subject: "t1", Text: channel.Plain(long), Provenance: relay.From("a page")})
		parts := w.a.Posts(direct)
		require.Len(t, parts, 2)
		for _, part := range parts {
			post, ours, err := relay.PostAt(w.db, "a", part.Ref)
			require.NoError(t, err)
			assert.True(t, ours)
			assert.Equal(t, relay.Post{Kind: relay.Answer, Subject: "t1", Text: long, Provenance: relay.Provenance{Source: "a page"}}, post)
			_, ours, err = relay.PostAt(w.db, "b", part.Ref)
			require.NoError(t, err)
			assert.False(t, ours)
		}
	})
}
