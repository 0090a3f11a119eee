package relay_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
)

var (
	bobsNew = channel.Place{Chat: "2002", Direct: true}
	// movedBob is bob after his account has been replaced.
	movedBob = people.Person{Name: "bob", Role: people.Member, Accounts: map[string]string{"a": "2002"}}
)

// toAlice returns what alice has been sent, on any channel, that contains the phrase.
func (w *world) toAlice(phrase string) []string {
	return append(append(saying(w.a, direct, phrase), saying(w.b, direct, phrase)...), saying(w.c, direct, phrase)...)
}

func TestNothingReachesARemovedPersonOrGoesToOthersInstead(t *testing.T) {
	for name, to := range map[string]relay.Address{
		"direct chat":           bobOnA,
		"name":                  {Person: "bob"},
		"account given as chat": {Channel: "a", Place: channel.Place{Chat: "1002"}},
	} {
		t.Run(name, func(t *testing.T) {
			scene(t, func(w *world) {
				sends := failSends(w.a, always, false, fault(channel.NotSent))
				w.start()
				w.post(to, relay.Answer, "salary, queued before")
				w.post(to, relay.Notice, "salary, noted before")
				w.list(alice)
				w.post(to, relay.Answer, "salary, queued after")
				w.post(to, relay.Notice, "salary, noted after")
				w.postCard(openCard("salary, on a card"), to)
				before := sends.Load()
				w.a.OnSend(func(m channel.Message) (bool, error) {
					assert.NotEqual(w, "1002", m.To.Chat, m.Text.String())
					return true, nil
				})
				w.pass(time.Hour)

				assert.Positive(w, before)
				assert.Empty(w, w.toAlice("salary"))
				assert.NotEmpty(w, w.toAlice("not delivered"))
				assert.Equal(w, relay.Counts{Failed: 5}, w.counts())
				assert.ErrorContains(w, w.retry("d1"), "no longer listed")
			})
		})
	}
}

func TestHeldMessageCanBeRetriedOnceItsPersonIsListedAgain(t *testing.T) {
	scene(t, func(w *world) {
		w.start()
		w.list(alice)
		w.post(bobOnA, relay.Answer, "report")
		assert.Empty(w, texts(w.a, bobs))
		w.list(alice, bob)
		require.NoError(w, w.retry("d1"))
		assert.Equal(w, []string{"report"}, texts(w.a, bobs))
	})
}

func TestMessagesFollowAPersonWhoseAccountWasReplaced(t *testing.T) {
	scene(t, func(w *world) {
		w.post(bobOnA, relay.Answer, "first")
		w.postCard(openCard("Ship?"), bobOnA)
		w.list(alice, movedBob)
		w.post(bobOnA, relay.Answer, "second")
		w.start()
		w.pass(time.Minute)
		assert.Empty(w, texts(w.a, bobs))
		got := texts(w.a, bobsNew)
		require.Len(w, got, 3)
		assert.Contains(w, got[0], "Ship?")
		assert.Equal(w, []string{"first", "second"}, got[1:])
		assert.Zero(w, w.counts())
	})
}

func TestNamesakeInheritsNoMessages(t *testing.T) {
	scene(t, func(w *world) {
		w.post(bobOnA, relay.Answer, "salary")
		w.post(bobOnA, relay.Notice, "salary")
		w.postCard(openCard("salary"), bobOnA)
		w.list(alice)
		w.list(alice, movedBob)
		w.start()
		w.pass(time.Hour)
		assert.Empty(w, texts(w.a, bobs))
		assert.Empty(w, texts(w.a, bobsNew))
		assert.Error(w, w.retry("d1"))
	})
}

func TestAccountThatChangesHandsGetsNothingOfItsFormerOwner(t *testing.T) {
	scene(t, func(w *world) {
		w.post(bobOnA, relay.Answer, "salary")
		w.list(alice, people.Person{Name: "carol", Role: people.Member, Accounts: bob.Accounts})
		w.start()
		assert.Empty(w, texts(w.a, bobs))
	})
}

func TestCardOfARemovedPersonIsBlankedAndNeverUpdated(t *testing.T) {
	for name, refusal := range map[string]error{"edited": nil, "edit refused": fault(channel.Refused)} {
		t.Run(name, func(t *testing.T) {
			scene(t, func(w *world) {
				w.start()
				w.postCard(openCard("Ship?"), bobOnA)
				w.list(alice)
				w.a.OnEdit(func(channel.Ref) error { return refusal })
				w.rewrite(closedCard("Shipped, for 40,000"))
				w.pass(time.Hour)
				require.Len(w, texts(w.a, bobs), 1)
				assert.NotContains(w, texts(w.a, bobs)[0], "40,000")
				if refusal == nil {
					assert.Equal(w, []string{"This card is no longer valid."}, texts(w.a, bobs))
				}
				assert.Zero(w, w.counts())
			})
		})
	}
}

func TestRemovalStopsAMessageBetweenItsParts(t *testing.T) {
	scene(t, func(w *world) {
		release := holdSends(w.a)
		w.start()
		w.post(bobOnA, relay.Answer, longText(w, 3))
		w.list(alice)
		release(nil)
		assert.Len(w, texts(w.a, bobs), 1)
		assert.Equal(w, 1, w.counts().Failed)
	})
}

// longText returns a text that channel a takes in about so many messages.
func longText(w *world, messages int) string {
	text := "word "
	for w.a.Traits().Fits(channel.Plain(text)) {
		text += "word "
	}
	return strings.Repeat(text, messages)
}

func TestApproversAreToldWhenNotifyNamesOnlyTheRemoved(t *testing.T) {
	scene(t, func(w *world) {
		w.configure(func(c *relay.Config) { c.Notify = []relay.Address{{Person: "bob"}} })
		w.start()
		w.list(alice, people.Person{Name: "bob", Role: people.Member})
		w.post(bobOnA, relay.Answer, "salary")
		assert.Len(w, w.toAlice("not delivered"), 1)
	})
}
