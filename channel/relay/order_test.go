package relay_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/relay"
)

func TestOrderHoldsThroughFailures(t *testing.T) {
	scene(t, func(w *world) {
		sends := 0
		w.a.OnSend(func(channel.Message) (bool, error) {
			if sends++; sends%3 == 0 {
				return false, fault(channel.NotSent)
			}
			return true, nil
		})
		w.start()
		want := strings.Split("abcdefghijkl", "")
		w.post(roomOnA, relay.Answer, want...)
		w.pass(time.Minute)
		assert.Equal(w, want, texts(w.a, room))
	})
}

func TestCardAndPrefaceGoAheadOfAnswers(t *testing.T) {
	scene(t, func(w *world) {
		w.post(aliceOnA, relay.Answer, "one", "two")
		card := openCard("Ship?")
		card.Preface = channel.Plain("details")
		w.postCard(card, aliceOnA)
		w.start()
		got := texts(w.a, direct)
		require.Len(w, got, 4)
		assert.Equal(w, "details", got[0])
		assert.Contains(w, got[1], "Ship?")
		assert.Equal(w, []string{"one", "two"}, got[2:])
	})
}

func TestBadChatHoldsUpNoOther(t *testing.T) {
	limited := fault(channel.NotSent)
	limited.RetryAfter = time.Hour
	for name, send := range map[string]func() error{
		"hangs":        func() error { time.Sleep(20 * time.Second); return fault(channel.Cut) },
		"server error": func() error { return fault(channel.ServerError) },
		"closed":       func() error { return fault(channel.ChatClosed) },
		"rate limit":   func() error { return limited },
	} {
		t.Run(name, func(t *testing.T) {
			scene(t, func(w *world) {
				w.a.OnSend(func(m channel.Message) (bool, error) {
					if m.To == room {
						return false, send()
					}
					return true, nil
				})
				w.start()
				w.post(roomOnA, relay.Answer, "stuck")
				w.post(bobOnA, relay.Answer, "one", "two")
				assert.Equal(w, []string{"one", "two"}, texts(w.a, bobs))
			})
		})
	}
}

func TestPace(t *testing.T) {
	scene(t, func(w *world) {
		w.a.Limits.Pace = channel.Pace{
			Direct:  []channel.Rate{{Count: 1, Per: time.Second}},
			Room:    []channel.Rate{{Count: 2, Per: time.Minute}},
			Overall: []channel.Rate{{Count: 4, Per: time.Second}},
		}
		w.start()
		w.post(bobOnA, relay.Answer, "1", "2", "3")
		w.post(roomOnA, relay.Answer, "1", "2", "3")
		for i := range 3 {
			w.post(relay.Address{Channel: "a", Place: channel.Place{Chat: strconv.Itoa(i)}}, relay.Answer, "1")
		}
		assert.Len(w, texts(w.a, bobs), 1)
		assert.Len(w, texts(w.a, room), 2)
		assert.Equal(w, 5, w.counts().Pending, "four of nine fit the first second")
		w.pass(time.Second)
		assert.Len(w, texts(w.a, bobs), 2)
		w.pass(58 * time.Second)
		assert.Equal(w, 1, w.counts().Pending)
		w.pass(time.Second)
		assert.Len(w, texts(w.a, room), 3)
	})
}

func TestRetryAfterHoldsAcrossARestart(t *testing.T) {
	scene(t, func(w *world) {
		limited := fault(channel.NotSent)
		limited.RetryAfter = 10 * time.Minute
		sends := failSends(w.a, 1, false, limited)
		w.start()
		w.post(roomOnA, relay.Answer, "hello")
		w.start()
		w.pass(10*time.Minute - time.Second)
		assert.EqualValues(w, 1, sends.Load())
		w.pass(2 * time.Second)
		assert.Equal(w, []string{"hello"}, texts(w.a, room))
	})
}
