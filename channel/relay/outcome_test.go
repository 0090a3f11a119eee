package relay_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
)

func TestDeliveredHoldsTheMessageID(t *testing.T) {
	scene(t, func(w *world) {
		w.post(roomOnA, relay.Answer, "hello")
		assert.Equal(w, relay.Counts{Pending: 1}, w.counts())
		w.start()
		require.Equal(w, []string{"hello"}, texts(w.a, room))
		assert.Equal(w, "delivered", w.first().State)
		assert.Equal(w, w.a.Posts(room)[0].Ref.ID, w.first().MessageID)
		assert.Zero(w, w.counts())
	})
}

func TestUnknownSendIsRepeatedTwiceThenReported(t *testing.T) {
	for name, send := range map[string]func() error{
		"cut":           func() error { return fault(channel.Cut) },
		"no message id": func() error { return nil },
		"panic":         func() error { panic("adapter bug") },
	} {
		t.Run(name, func(t *testing.T) {
			scene(t, func(w *world) {
				var tried []string
				w.a.OnSend(func(m channel.Message) (bool, error) {
					tried = append(tried, m.Text.String())
					return false, send()
				})
				w.start()
				w.post(roomOnA, relay.Answer, "hello")
				w.pass(5 * time.Minute)
				require.Len(w, tried, 3)
				assert.Equal(w, "hello", tried[0])
				assert.Contains(w, tried[1], repeatMark)
				assert.Contains(w, tried[2], repeatMark)
				assert.Equal(w, "unknown", w.first().State)
				assert.Empty(w, w.first().MessageID)
				assert.Len(w, saying(w.b, direct, "may not have arrived"), 1)

				w.a.OnSend(nil)
				require.NoError(w, w.retry("d1"))
				assert.Len(w, saying(w.a, room, repeatMark), 1)
			})
		})
	}
}

func TestCutStaysOnRecordAfterItsRepeatArrives(t *testing.T) {
	scene(t, func(w *world) {
		failSends(w.a, 1, true, fault(channel.Cut))
		w.start()
		w.post(roomOnA, relay.Answer, "hello")
		w.pass(time.Second)
		assert.Len(w, texts(w.a, room), 2)
		assert.Equal(w, relay.Counts{Unknown: 1}, w.counts())
		require.NoError(w, w.dismiss("d1"))
		assert.Zero(w, w.counts())
		assert.Equal(w, "delivered", w.first().State)
	})
}

func TestServerErrorsAreOutlasted(t *testing.T) {
	scene(t, func(w *world) {
		failSends(w.a, 20, false, fault(channel.ServerError))
		w.start()
		w.post(roomOnA, relay.Answer, "one", "two")
		w.pass(30 * time.Second)
		assert.Equal(w, relay.Counts{Pending: 2}, w.counts())
		w.pass(5 * time.Minute)
		got := texts(w.a, room)
		require.Len(w, got, 2)
		assert.Regexp(w, `(?s)^`+repeatMark+`.*one$`, got[0])
		assert.Equal(w, "two", got[1])
	})
}

func TestFinderSettlesACut(t *testing.T) {
	for _, posted := range []bool{true, false} {
		scene(t, func(w *world) {
			w.adapterA = w.a.WithFinder()
			failSends(w.a, 5, posted, fault(channel.Cut))
			w.start()
			w.post(roomOnA, relay.Answer, "hello")
			w.pass(50 * time.Second)
			assert.Equal(w, []string{"hello"}, texts(w.a, room))
			assert.Zero(w, w.counts())
		})
	}
}

func TestRefusalAfterACutIsUnknown(t *testing.T) {
	scene(t, func(w *world) {
		failSends(w.a, 1, true, fault(channel.Cut))
		w.start()
		w.post(roomOnA, relay.Answer, "hello")
		failSends(w.a, 1, false, fault(channel.Refused))
		w.pass(time.Second)
		assert.Equal(w, "unknown", w.first().State)
	})
}

// unanswered posts a message, then waits in vain for the service's answer.
type unanswered struct{ channel.Adapter }

func (u unanswered) Send(ctx context.Context, m channel.Message) (channel.Ref, error) {
	if _, err := u.Adapter.Send(ctx, m); err != nil {
		return channel.Ref{}, err
	}
	<-ctx.Done()
	return channel.Ref{}, ctx.Err()
}

// loseOutcomes makes every write of an attempt's end fail, which leaves what a kill leaves.
func (w *world) loseOutcomes() (mend func()) {
	w.write(func(tx *store.Tx) error {
		return tx.Exec(`CREATE TRIGGER lose BEFORE UPDATE ON outbox WHEN old.state = 'sending' BEGIN SELECT raise(ABORT, 'lost'); END`)
	})
	return func() { w.write(func(tx *store.Tx) error { return tx.Exec(`DROP TRIGGER lose`) }) }
}

func TestRestartWhileSending(t *testing.T) {
	t.Run("a stop cuts a send that hangs", func(t *testing.T) {
		scene(t, func(w *world) {
			w.adapterA = unanswered{w.a}
			w.start()
			w.post(roomOnA, relay.Answer, "hello")
			w.adapterA = w.a
			w.start()
			w.pass(time.Second)
			assert.Len(w, texts(w.a, room), 2)
			assert.Len(w, saying(w.a, room, repeatMark), 1)
		})
	})
	t.Run("a stop lets a slow send finish", func(t *testing.T) {
		scene(t, func(w *world) {
			w.a.OnSend(func(channel.Message) (bool, error) { time.Sleep(2 * time.Second); return true, nil })
			w.start()
			w.post(roomOnA, relay.Answer, "hello")
			w.stop()
			assert.Equal(w, "delivered", w.first().State)
		})
	})
	for finder, posts := range map[bool]int{false: 2, true: 1} {
		t.Run("killed after the post, finder "+strconv.FormatBool(finder), func(t *testing.T) {
			scene(t, func(w *world) {
				if finder {
					w.adapterA = w.a.WithFinder()
				}
				mend := w.loseOutcomes()
				w.start()
				w.post(roomOnA, relay.Answer, "hello")
				w.stop()
				mend()
				w.start()
				assert.Len(w, texts(w.a, room), posts)
				assert.Equal(w, relay.Counts{Unknown: posts - 1}, w.counts())
			})
		})
	}
}

func TestUnrecordedSendIsNotOvertakenOrForgotten(t *testing.T) {
	scene(t, func(w *world) {
		w.adapterA = w.a.WithFinder()
		mend := w.loseOutcomes()
		w.start()
		w.post(roomOnA, relay.Answer, "one", "two")
		w.pass(time.Minute)
		assert.Equal(w, []string{"one"}, texts(w.a, room))
		mend()
		w.pass(time.Minute)
		assert.Equal(w, []string{"one", "two"}, texts(w.a, room))
		assert.Zero(w, w.counts())
	})
}

func TestLossesAreReportedOnceAndInBundles(t *testing.T) {
	scene(t, func(w *world) {
		failChat(w.a, room, fault(channel.Refused))
		w.start()
		w.post(roomOnA, relay.Answer, "private 1", "private 2", "private 3")
		w.pass(2 * time.Minute)
		w.start()
		w.pass(time.Hour)
		reports := texts(w.b, direct)
		require.Len(w, reports, 2)
		assert.Contains(w, reports[0], "d1, answer for a:room, failed: Cause of refused.")
		assert.Contains(w, reports[1], "2 messages not delivered")
		assert.Empty(w, saying(w.b, direct, "private"))
		assert.Equal(w, relay.Counts{Failed: 3}, w.counts())
	})
}

func TestLossReachesThePersonWhenTheOnlyChatReopens(t *testing.T) {
	scene(t, func(w *world) {
		w.use("a")
		failChat(w.a, direct, fault(channel.ChatClosed))
		w.start()
		w.post(aliceOnA, relay.Answer, "hello")
		w.pass(time.Hour)
		w.a.OnSend(nil)
		w.a.Say(direct, "I am back")
		assert.Len(w, saying(w.a, direct, "1 message not delivered"), 1)
	})
}

func TestRetryAndDismiss(t *testing.T) {
	scene(t, func(w *world) {
		failSends(w.a, 2, false, fault(channel.Refused))
		w.post(roomOnA, relay.Answer, "one", "two")
		w.start()
		require.NoError(w, w.retry("D1"))
		require.NoError(w, w.dismiss("d2"))
		assert.Equal(w, []string{"one"}, texts(w.a, room))
		assert.Zero(w, w.counts())
		open, err := relay.Deliveries(w.db, false, 10)
		require.NoError(w, err)
		assert.Empty(w, open)

		assert.ErrorContains(w, w.retry("d1"), "is delivered")
		assert.ErrorContains(w, w.dismiss("d2"), "is dismissed")
		assert.ErrorContains(w, w.retry("nonsense"), "there is no delivery")
	})
}

func TestRetryForAPersonWithoutAnAccount(t *testing.T) {
	scene(t, func(w *world) {
		w.list(alice, people.Person{Name: "bob", Role: people.Approver})
		w.postCard(openCard("Ship?"), relay.Address{Person: "bob"})
		assert.ErrorContains(w, w.retry("d1"), "still has no account")
		assert.Equal(w, relay.Counts{Failed: 1}, w.counts())

		w.list(alice, bob)
		require.NoError(w, w.retry("d1"))
		w.start()
		assert.Len(w, saying(w.a, bobs, "Ship?"), 1)
		assert.Zero(w, w.counts())
	})
}

func TestRemovedChannelFailsItsMessages(t *testing.T) {
	scene(t, func(w *world) {
		w.post(roomOnA, relay.Answer, "hello")
		w.use("b")
		w.start()
		assert.Len(w, saying(w.b, direct, "The channel a is not configured"), 1)
		assert.ErrorContains(w, w.retry("d1"), "not configured")
	})
}

func TestFullChatRefusesAnswersButTakesCards(t *testing.T) {
	scene(t, func(w *world) {
		w.post(aliceOnA, relay.Answer, "hello")
		// Copied in SQL, as five thousand posts take seconds under the race detector.
		w.write(func(tx *store.Tx) error {
			const columns = `key, channel, chat, direct, thread, person, kind, bulk, subject, body, code, state, created_at`
			return tx.Exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4998)
				INSERT INTO outbox (` + columns + `) SELECT ` + columns + ` FROM outbox, n`)
		})
		w.post(aliceOnA, relay.Answer, "the last that fits", "one too many")
		w.postCard(openCard("Ship?"), aliceOnA)
		assert.Equal(w, relay.Counts{Pending: 5001, Failed: 1}, w.counts())
	})
}

func TestClaimsThatAreRolledBackSendNothingAndHoldNoChat(t *testing.T) {
	scene(t, func(w *world) {
		w.write(func(tx *store.Tx) error {
			return tx.Exec(`CREATE TRIGGER no_claim BEFORE UPDATE ON outbox WHEN new.state = 'sending' AND new.direct BEGIN SELECT RAISE(ROLLBACK, 'no'); END`)
		})
		w.post(roomOnA, relay.Answer, "one")
		w.post(bobOnA, relay.Answer, "two")
		w.start()
		w.pass(time.Minute)
		assert.Empty(w, texts(w.a, room), "it was sent without a claim on record")
		w.write(func(tx *store.Tx) error { return tx.Exec(`DROP TRIGGER no_claim`) })
		w.pass(time.Minute)
		assert.Equal(w, []string{"one"}, texts(w.a, room))
		assert.Equal(w, []string{"two"}, texts(w.a, bobs))
	})
}

func TestAnUnreadableRowHoldsUpNoOtherChatAndIsToldOf(t *testing.T) {
	scene(t, func(w *world) {
		setCuts := func(cuts any) {
			w.write(func(tx *store.Tx) error { return tx.Exec(`UPDATE outbox SET cuts = ? WHERE id = 1`, cuts) })
		}
		w.post(bobOnA, relay.Answer, "one")
		setCuts("damaged")
		w.post(roomOnA, relay.Answer, "two")
		w.start()
		assert.Equal(w, []string{"two"}, texts(w.a, room))
		w.pass(time.Hour)
		assert.Equal(w, "outbox-failed", w.health().Code)
		assert.Len(w, saying(w.b, direct, "Channel a is degraded"), 1)
		setCuts(0)
		w.pass(time.Minute)
		assert.Equal(w, []string{"one"}, texts(w.a, bobs))
		assert.Equal(w, channel.OK, w.health().State)
	})
}

func TestADamagedMessageFailsAndLetsTheNextOneThrough(t *testing.T) {
	scene(t, func(w *world) {
		w.post(aliceOnA, relay.Reply, "one")
		w.write(func(tx *store.Tx) error { return tx.Exec(`UPDATE outbox SET body = '[1]'`) })
		w.postCard(openCard("please approve"), aliceOnA)
		w.start()
		w.pass(time.Hour)
		assert.Len(w, saying(w.a, direct, "please approve"), 1)
		assert.Len(w, saying(w.b, direct, "damaged in the database"), 1)
		assert.Equal(w, "failed", w.first().State)
		assert.NoError(w, w.dismiss("d1"))
	})
}
