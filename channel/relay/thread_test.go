package relay_test

import (
	"context"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"
)

func threadScene(t *testing.T, play func(w *world)) {
	scene(t, func(w *world) {
		w.adapterA = w.a.WithThreads()
		w.start()
		play(w)
	})
}

func (w *world) report(work string, kind relay.Kind, text string) {
	w.send(roomOnA, relay.Outgoing{Kind: kind, Work: work, Text: channel.Plain(text)})
}

// threads returns each post in the room, followed by those under it.
func (w *world) threads() (all [][]string) {
	w.pass(time.Minute)
	for _, root := range w.a.Posts(room) {
		all = append(all, append([]string{root.Text}, texts(w.a, channel.Place{Chat: room.Chat, Thread: root.Ref.ID})...))
	}
	return all
}

func TestEachPieceOfWorkHasOneThreadAcrossARestart(t *testing.T) {
	threadScene(t, func(w *world) {
		w.report("t1", relay.Answer, "one")
		w.report("t2", relay.Notice, "two")
		w.report("", relay.Notice, "alone")
		w.start()
		w.report("t1", relay.Notice, "one more")
		w.report("t2", relay.Answer, "two more")
		w.report("", relay.Notice, "alone too")
		assert.Equal(t, [][]string{{"one", "one more"}, {"two", "two more"}, {"alone"}, {"alone too"}}, w.threads())
	})
}

func TestTheFirstMessageOpensTheThreadThoughOthersAreMorePressing(t *testing.T) {
	threadScene(t, func(w *world) {
		failSends(w.a, 2, false, fault(channel.NotSent))
		w.report("t1", relay.Answer, "opening")
		w.report("t1", relay.Notice, "notice")
		assert.Equal(t, [][]string{{"opening", "notice"}}, w.threads())
	})
}

func TestAnOpeningWhoseAnswerWasCutStillHoldsTheThread(t *testing.T) {
	threadScene(t, func(w *world) {
		failSends(w.a, 1, true, fault(channel.Cut))
		w.report("t1", relay.Notice, "opening")
		w.report("t1", relay.Notice, "report")
		w.start()
		assert.Equal(t, [][]string{{"opening", "report"}}, w.threads())
	})
}

func TestAfterARefusedOpeningTheNextMessageOpensTheThread(t *testing.T) {
	threadScene(t, func(w *world) {
		failSends(w.a, 1, false, fault(channel.Refused))
		w.report("t1", relay.Answer, "opening")
		w.report("t1", relay.Answer, "report")
		require.NoError(t, w.retry("d1"))
		assert.Equal(t, [][]string{{"report", "opening"}}, w.threads())
	})
}

func TestAfterADeletedOpeningTheNextMessageOpensTheThread(t *testing.T) {
	threadScene(t, func(w *world) {
		w.report("t1", relay.Answer, "opening")
		w.a.DeletePost(w.a.Posts(room)[0])
		w.report("t1", relay.Answer, "report")
		w.report("t1", relay.Answer, "resolved")
		assert.Equal(t, [][]string{{"report", "resolved"}}, w.threads())
	})
}

func TestWhatAThreadRefusesGoesToTheRoom(t *testing.T) {
	threadScene(t, func(w *world) {
		w.a.OnSend(func(m channel.Message) (bool, error) {
			if m.To.Thread != "" {
				return false, fault(channel.Refused)
			}
			return true, nil
		})
		w.report("t1", relay.Answer, "opening")
		w.report("t1", relay.Answer, "report")
		assert.Equal(t, [][]string{{"opening"}, {"report"}}, w.threads())
		assert.Zero(t, w.counts().Failed)
	})
}

func TestNoFaultOrRestartSplitsOrReordersAThread(t *testing.T) {
	for seed := range uint64(10) {
		threadScene(t, func(w *world) {
			faults, steps := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
			w.a.OnSend(func(m channel.Message) (bool, error) {
				if m.To.Direct || faults.IntN(3) > 0 {
					return true, nil
				}
				failure := []channel.Failure{channel.NotSent, channel.Cut, channel.ServerError}[faults.IntN(3)]
				return failure != channel.NotSent && faults.IntN(2) == 0, fault(failure)
			})
			want := make([][]string, 3)
			for i := range 24 {
				work := steps.IntN(len(want))
				want[work] = append(want[work], strconv.Itoa(i))
				w.report(strconv.Itoa(work), []relay.Kind{relay.Answer, relay.Reply}[steps.IntN(2)], strconv.Itoa(i))
				if steps.IntN(8) == 0 {
					w.start()
				}
			}
			w.pass(time.Hour)
			assert.ElementsMatch(t, want, w.threads(), "seed %d", seed)
		})
	}
}

// doubtful fails its next look-up of a root.
type doubtful struct {
	channel.Adapter
	next error
}

func (d *doubtful) CanThread(context.Context, channel.Place, channel.Ref) (bool, error) {
	err := d.next
	d.next = nil
	return err == nil, err
}

func TestAFailedLookUpOfTheRootLosesNothing(t *testing.T) {
	for failure, want := range map[channel.Failure][][]string{
		channel.ServerError: {{"opening", "report"}}, channel.Refused: {{"opening"}, {"report"}},
	} {
		scene(t, func(w *world) {
			w.adapterA = &doubtful{Adapter: w.a, next: fault(failure)}
			w.start()
			w.report("t1", relay.Answer, "opening")
			w.report("t1", relay.Answer, "report")
			assert.Equal(t, want, w.threads())
		})
	}
}

func TestCardsFilesAndLaterPartsGoIntoTheThread(t *testing.T) {
	threadScene(t, func(w *world) {
		w.send(roomOnA, relay.Outgoing{
			Kind: relay.Answer, Work: "t1", Text: channel.Plain(strings.Repeat("word ", 1000)), Files: []relay.File{{Name: "log", Data: []byte("x")}},
		})
		card := openCard("review")
		card.Work = "t1"
		w.postCard(card, roomOnA, aliceOnA)
		w.rewrite(closedCard("accepted"))
		threads := w.threads()
		require.Len(t, threads, 1)
		assert.Len(t, threads[0], 4)
		assert.Equal(t, "accepted", threads[0][3])
		assert.Equal(t, []string{"accepted"}, texts(w.a, direct))
	})
}

func TestWorkStaysInTheThreadWhereItWasAskedForAndDirectChatsHaveNone(t *testing.T) {
	threadScene(t, func(w *world) {
		w.report("", relay.Answer, "talk")
		asked := roomOnA
		asked.Place.Thread = w.a.Posts(room)[0].Ref.ID
		for _, to := range []relay.Address{asked, roomOnA, aliceOnA, aliceOnA} {
			w.send(to, relay.Outgoing{Kind: relay.Notice, Work: "t1", Text: channel.Plain("news")})
		}
		assert.Equal(t, [][]string{{"talk", "news", "news"}}, w.threads())
		assert.Len(t, w.a.Posts(direct), 2)
		work, err := relay.WorkAt(w.db, asked)
		require.NoError(t, err)
		assert.Empty(t, work, "the thread is not the work's own")
	})
}

func TestAThreadGoesOnAfterANoticeHasFailedOver(t *testing.T) {
	threadScene(t, func(w *world) {
		w.report("t1", relay.Notice, "opening")
		failChat(w.a, room, fault(channel.NotSent))
		w.report("t1", relay.Notice, "urgent")
		w.report("t1", relay.Answer, "report")
		w.pass(time.Hour)
		assert.Len(t, append(saying(w.a, direct, "urgent"), saying(w.b, direct, "urgent")...), 1)
		w.a.OnSend(nil)
		w.pass(time.Hour)
		assert.Equal(t, [][]string{{"opening", "report"}}, w.threads())

		w.write(func(tx *store.Tx) error { return relay.ForgetThreads(tx, "t1", tx.Now) })
		w.report("t1", relay.Answer, "much later")
		assert.Len(t, w.threads(), 2)
	})
}
