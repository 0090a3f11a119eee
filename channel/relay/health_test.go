package relay_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
)

func TestBlockedIsAnnouncedAtOnceAndRecoveryOnce(t *testing.T) {
	scene(t, func(w *world) {
		w.start()
		assert.Equal(w, relay.Health{Name: "a", State: channel.OK}, w.health())
		since := time.Now().UTC()
		w.a.FailRun(fault(channel.ChannelClosed))
		require.Len(w, saying(w.b, direct, "Channel a is blocked\nCause of channel-closed.\nWhat to do: Remedy for channel-closed."), 1)

		w.pass(5 * time.Minute)
		w.start()
		w.pass(5 * time.Minute)
		assert.Equal(w, relay.Health{
			Name: "a", State: channel.Blocked, Code: "channel-closed", Since: since,
			Cause: "Cause of channel-closed.", Remedy: "Remedy for channel-closed.",
		}, w.health())

		w.a.FailRun(nil)
		w.pass(15 * time.Second)
		assert.Equal(w, channel.OK, w.health().State)
		w.pass(time.Hour)
		assert.Len(w, saying(w.b, direct, "Channel a has recovered"), 1)
		assert.Len(w, texts(w.b, direct), 2)
		assert.Empty(w, texts(w.c, direct))
	})
}

func TestDegradedIsAnnouncedAfterGrace(t *testing.T) {
	scene(t, func(w *world) {
		w.start()
		w.a.FailRun(fault(channel.NotSent))
		w.pass(30 * time.Second)
		w.a.FailRun(nil)
		w.pass(5 * time.Minute)

		w.a.FailRun(fault(channel.NotSent))
		w.pass(59 * time.Second)
		assert.Equal(w, channel.Degraded, w.health().State)
		assert.Empty(w, texts(w.b, direct))
		w.pass(time.Second)
		assert.Len(w, saying(w.b, direct, "Channel a is degraded"), 1)

		w.a.FailRun(fault(channel.ChannelClosed))
		w.pass(time.Minute)
		w.a.FailRun(fault(channel.NotSent))
		w.pass(5 * time.Minute)
		assert.Len(w, saying(w.b, direct, "Channel a is blocked"), 1)
		assert.Len(w, texts(w.b, direct), 2)
	})
}

func TestFlappingChannelIsNotAnnouncedEachTime(t *testing.T) {
	for steady, announcements := range map[time.Duration]int{30 * time.Second: 1, 3 * time.Minute: 2} {
		scene(t, func(w *world) {
			w.start()
			for range 8 {
				w.a.FailRun(fault(channel.ChannelClosed))
				w.pass(10 * time.Second)
				w.a.FailRun(nil)
				w.pass(steady)
			}
			w.pass(time.Hour)
			assert.Len(w, saying(w.b, direct, "is blocked"), announcements)
			assert.Len(w, saying(w.b, direct, "has recovered"), announcements)
		})
	}
}

func TestHungRunIsNoticedAndReplaced(t *testing.T) {
	scene(t, func(w *world) {
		w.a.Limits.Silence = time.Minute
		w.start()
		w.pass(5 * time.Minute)
		assert.Equal(w, channel.OK, w.health().State)
		w.a.Hang(true)
		w.pass(5 * time.Minute)
		assert.Len(w, saying(w.b, direct, "has stalled"), 1)
		w.a.Hang(false)
		w.a.Say(direct, "hello")
		w.pass(15 * time.Second)
		assert.Len(w, w.events(), 1)
		assert.Equal(w, channel.OK, w.health().State)
	})
}

func TestRunThatIgnoresItsContextIsNoticed(t *testing.T) {
	scene(t, func(w *world) {
		stuck := make(chan struct{})
		defer close(stuck)
		w.a.Limits.Silence = time.Minute
		w.adapterA = scripted{w.a, func(ctx context.Context, in channel.Inbox) error {
			in.Alive()
			<-stuck
			return ctx.Err()
		}}
		w.start()
		w.pass(2 * time.Minute)
		assert.Len(w, saying(w.b, direct, "has stalled"), 1)
	})
}

func TestPanickingRunIsStartedAgain(t *testing.T) {
	scene(t, func(w *world) {
		var ran atomic.Bool
		w.adapterA = scripted{w.a, func(ctx context.Context, in channel.Inbox) error {
			if !ran.Swap(true) {
				panic("adapter bug")
			}
			return w.a.Run(ctx, in)
		}}
		w.start()
		assert.Contains(w, w.health().Cause, "adapter bug")
		w.pass(time.Second)
		assert.Equal(w, channel.OK, w.health().State)
	})
}

func TestChannelThatCannotSendKeepsItsMessages(t *testing.T) {
	scene(t, func(w *world) {
		failSends(w.a, always, false, fault(channel.ChannelClosed))
		w.start()
		w.post(roomOnA, relay.Answer, "hello")
		w.pass(2 * time.Minute)
		assert.Equal(w, channel.Blocked, w.health().State)
		assert.Len(w, saying(w.b, direct, "is blocked"), 1)
		w.a.OnSend(nil)
		w.pass(15 * time.Second)
		assert.Equal(w, []string{"hello"}, texts(w.a, room))
		assert.Equal(w, channel.OK, w.health().State)
	})
}

func TestHealthGoesToNotifyUnlessThatIsTheChannelInTrouble(t *testing.T) {
	scene(t, func(w *world) {
		w.configure(func(c *relay.Config) { c.Notify = []relay.Address{roomOnA} })
		w.start()
		w.c.FailRun(fault(channel.ChannelClosed))
		assert.Len(w, saying(w.a, room, "Channel c is blocked"), 1)
		w.a.FailRun(fault(channel.ChannelClosed))
		assert.Len(w, saying(w.b, direct, "Channel a is blocked"), 1)
		assert.Len(w, texts(w.b, direct), 1)
	})
}

func TestTotalOutageBreedsNoNotices(t *testing.T) {
	for _, failure := range []channel.Failure{channel.Refused, channel.ChatClosed, channel.ChannelClosed, channel.Cut} {
		t.Run(string(failure), func(t *testing.T) {
			scene(t, func(w *world) {
				w.use("a", "b")
				failSends(w.a, always, false, fault(failure))
				failSends(w.b, always, false, fault(failure))
				w.start()
				w.post(aliceOnA, relay.Notice, "hello")
				w.pass(20 * time.Minute)
				before, err := relay.Deliveries(w.db, true, 1000)
				require.NoError(w, err)
				w.pass(40 * time.Minute)
				after, err := relay.Deliveries(w.db, true, 1000)
				require.NoError(w, err)
				assert.Len(w, after, len(before))
			})
		})
	}
}

func TestRecoveryOfSendingIsAnnouncedOnlyAfterADelivery(t *testing.T) {
	scene(t, func(w *world) {
		failSends(w.a, always, false, fault(channel.ServerError))
		w.start()
		w.post(aliceOnA, relay.Notice, "nudge")
		w.pass(time.Hour)
		assert.Len(w, saying(w.b, direct, "Channel a is degraded"), 1)
		assert.Empty(w, saying(w.b, direct, "recovered"))
		w.a.OnSend(nil)
		w.post(roomOnA, relay.Answer, "hello")
		w.pass(time.Minute)
		assert.Len(w, saying(w.b, direct, "recovered"), 1)
	})
}

func TestBeingKickedMattersOnlyInARoomThatIsUsed(t *testing.T) {
	scene(t, func(w *world) {
		kicked := channel.Event{Kind: channel.Closed, Place: room, Problem: fault(channel.ChatClosed).Problem}
		w.start()
		w.a.Emit(kicked)
		assert.Equal(w, channel.OK, w.health().State)
		w.post(roomOnA, relay.Answer, "hello")
		w.a.Emit(kicked)
		assert.Equal(w, channel.Blocked, w.health().State)
	})
}

func TestClosedChatStaysClosedThroughAPassingFault(t *testing.T) {
	scene(t, func(w *world) {
		w.start()
		w.a.Emit(channel.Event{Kind: channel.Closed, Place: bobs, Problem: fault(channel.ChatClosed).Problem})
		failChat(w.a, bobs, fault(channel.NotSent))
		w.pass(time.Second)
		w.post(bobOnA, relay.Answer, "hello")
		w.pass(3 * time.Minute)
		assert.Equal(w, "In the direct chat with bob: Cause of chat-closed.", w.health().Cause)
		assert.Len(w, texts(w.b, direct), 1)
	})
}

func TestClosedChatThatNoLongerMattersHasNotRecovered(t *testing.T) {
	for name, end := range map[string]func(*world){
		"unlisted":  func(w *world) { w.list(alice) },
		"dismissed": func(w *world) { require.NoError(w, w.dismiss("d1")) },
	} {
		t.Run(name, func(t *testing.T) {
			scene(t, func(w *world) {
				failChat(w.a, bobs, fault(channel.ChatClosed))
				w.start()
				w.post(bobOnA, relay.Answer, "hello")
				assert.Equal(w, channel.Blocked, w.health().State)
				end(w)
				w.pass(time.Hour)
				assert.Equal(w, channel.OK, w.health().State)
				assert.Empty(w, saying(w.b, direct, "recovered"))
			})
		})
	}
}

// prober answers every probe with the error that it holds.
type prober struct {
	channel.Adapter
	answer *atomic.Pointer[channel.Error]
}

func (prober) Identify(context.Context) (string, error) { return "bot", nil }

func (p prober) Reach(context.Context, channel.Place) error {
	if err := p.answer.Load(); err != nil {
		return err
	}
	return nil
}

func (w *world) probed() *atomic.Pointer[channel.Error] {
	answer := new(atomic.Pointer[channel.Error])
	w.adapterA = prober{w.a, answer}
	return answer
}

func TestProbeFindsAClosedChatAndItsReopening(t *testing.T) {
	scene(t, func(w *world) {
		answer := w.probed()
		answer.Store(fault(channel.Cut))
		w.start()
		assert.Equal(w, channel.OK, w.health().State)
		answer.Store(fault(channel.ChatClosed))
		w.pass(time.Minute)
		assert.Len(w, saying(w.b, direct, "In the direct chat with alice"), 1)
		answer.Store(nil)
		w.pass(time.Minute)
		assert.Equal(w, channel.OK, w.health().State)

		answer.Store(fault(channel.ChatClosed))
		failChat(w.a, bobs, fault(channel.NotSent))
		w.list(alice, people.Person{Name: "bob", Role: people.Approver, Accounts: bob.Accounts})
		w.pass(time.Minute)
		assert.Contains(w, w.health().Cause, "with bob")
	})
}

func TestProbeEndsOnlyTroubleThatItCanSee(t *testing.T) {
	scene(t, func(w *world) {
		w.probed()
		failChat(w.a, room, fault(channel.ChatClosed))
		w.start()
		w.post(roomOnA, relay.Answer, "hello")
		w.pass(10 * time.Minute)
		assert.Equal(w, channel.Blocked, w.health().State)
		w.a.Emit(channel.Event{Kind: channel.Opened, Place: room})
		assert.Equal(w, channel.OK, w.health().State)
	})
}

func TestProbeCoversAMemberWhoGetsTheNotices(t *testing.T) {
	scene(t, func(w *world) {
		w.probed().Store(fault(channel.ChatClosed))
		failChat(w.a, bobs, fault(channel.NotSent))
		w.list(bob)
		w.configure(func(c *relay.Config) { c.Notify = []relay.Address{{Person: "bob"}} })
		w.start()
		assert.Equal(w, channel.Blocked, w.health().State)
		assert.Contains(w, w.health().Cause, "with bob")
	})
}
