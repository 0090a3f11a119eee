package engine_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/internal/journal"
	"countersign/engine/model"
	"countersign/taskboard"
)

// slowWork has ops deploy for 20 seconds without a card, and then answer.
func slowWork(w *World) {
	w.SetPolicy("deploy", approvals.Auto)
	deploysTake(w, 20*time.Second)
	w.SetScript(inTurn(step("", "echo", `{}`), step("", "deploy", `{"target":"prod"}`), step("", "echo", `{"text":"a"}`), Says("All done.")))
}

func TestLongWorkHasOneStatusMessageUntilItEnds(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetPolicy("deploy", approvals.Auto)
		deploysTake(w, 10*time.Second)
		w.SetScript(inTurn(step("", "deploy", `{"target":"a"}`), step("", "deploy", `{"target":"b"}`), Says("All done.")))
		w.Say(Carol, DM(Carol), "go")
		w.Wait(4900 * time.Millisecond)
		assert.True(t, w.Chat.IsTyping(DM(Carol)))
		assert.Empty(t, w.Transcript(DM(Carol)))
		w.Wait(200 * time.Millisecond)
		first := w.OnlyCard(DM(Carol), "Stop")
		assert.Equal(t, "⏳ Working · r1\nops, step 1: Deploy to a", first.Text)
		w.Wait(10 * time.Second)
		assert.Equal(t, "⏳ Working · r1\nops, step 2: Deploy to b", w.Reread(Carol, first).Text)
		w.Wait(10 * time.Second)
		assert.Equal(t, "All done.", w.Transcript(DM(Carol)))
	})
}

func TestStopOnAStatusIsForTheRequesterAndApprovers(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Bob, Room, "@bot hang")
		w.Wait(6 * time.Second)
		status := w.OnlyCard(Room, "Stop")
		press := func(person string) string { return w.Hear(Room, func() { w.Chat.PressAs(person, status, "Stop") }) }
		assert.Contains(t, press(Carol), "Only an approver can stop someone else's run")
		w.Chat.PressAs(Alice, status, "Stop")
		w.Wait(0)
		assert.Equal(t, journal.Stopped, w.RunReport("r1").State)
		assert.Contains(t, w.Transcript(Room), "stopped by alice")
		w.ExpectNoButtons()
		assert.Contains(t, w.Say(Bob, Room, "/stop r1"), "has ended already")
	})
}

func TestStopOnAStatusDropsTheMessagesThatWait(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), "hang")
		w.Wait(6 * time.Second)
		w.Say(Carol, DM(Carol), "and then deploy b")
		w.Press(Carol, w.OnlyCard(DM(Carol), "Stop"), "Stop")
		assert.Equal(t, "Stopped r1 and dropped 1 waiting message.", w.Transcript(DM(Carol)))
		assert.Len(t, w.Requests(), 1)
	})
}

func TestAllAgentsOfATaskShareAStatusInItsThread(t *testing.T) {
	withThreads(t, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/delegate ops,research hang")
		w.Wait(6 * time.Second)
		status := w.OnlyCard(onlyThread(w), "Stop")
		assert.Contains(t, status.Text, "ops is thinking")
		assert.Contains(t, status.Text, "research is thinking")
		w.Press(Carol, status, "Stop")
		w.ExpectStatus(taskboard.Canceled, "t1", "t2", "t3")
		assert.Equal(t, "Stopped t1.", w.Transcript(onlyThread(w)))
	})
}

func TestAReplyToAStatusSteersItsTask(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		slowWork(w)
		w.Say(Carol, DM(Carol), "/delegate @new:ops go")
		w.Wait(6 * time.Second)
		assert.Contains(t, w.Reply(Carol, DM(Carol), w.OnlyCard(DM(Carol), "Stop").Ref, stopIt), "Passed on to task t1")
		w.Wait(17 * time.Second)
		assert.Contains(t, w.LastMessages(), stopIt)
		assert.Empty(t, markOf(w, "r1"))
	})
}

func TestAStatusIsTidiedAwayAfterACrash(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), "hang")
		w.Wait(6 * time.Second)
		w.OnlyCard(DM(Carol), "Stop")
		w.SetScript(AnswersAfter(0, "Back."))
		w.Crash(time.Minute)
		assert.Equal(t, "Back.", w.Transcript(DM(Carol)))
	})
}

func TestASchedulesRunHasNoStatus(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), `/schedule ops "1 0 * * *" hang`)
		w.Wait(2 * time.Minute)
		require.Len(t, w.Requests(), 1)
		w.ExpectNoButtons()
	})
}

func TestAMessageThatHasToWaitGetsAReceipt(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), "hang")
		w.Wait(time.Second)
		w.Say(Carol, DM(Carol), "are you there?")
		w.Wait(time.Second)
		assert.Equal(t, []string{"are you there?"}, w.Chat.ReactedTo(DM(Carol)))
	})
}

func TestAnApprovedCallShowsAsRunning(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		deploysTake(w, time.Minute)
		w.Say(Carol, DM(Carol), deployProd)
		card := w.Card(Alice)
		w.Press(Alice, card, "Approve")
		w.Wait(6 * time.Second)
		assert.Contains(t, w.Reread(Alice, card).Text, "⏳ Approved and running")
		assert.Equal(t, "⏳ Working · p1\np1 is running: Deploy to prod", w.LastPost(DM(Carol)).Text)
		assert.Contains(t, w.Say(Alice, DM(Alice), "/pending"), "Running now\n• p1 · ops · Deploy to prod")
		assert.Contains(t, w.Say(Bob, Room, "/pending"), "• p1 · (private)")
		assert.Contains(t, w.Say(Carol, DM(Carol), "is it done?"), "still running: p1")
		w.Wait(time.Minute)
		assert.Contains(t, w.Reread(Alice, card).Text, "Approved and done")
		assert.NotContains(t, w.Transcript(DM(Carol)), "Working")
	})
}

func TestAnAnswerStreamsIntoADraftWithNoHalfOfASecret(t *testing.T) {
	const answer = "The **key** is " + Secret + " and 🔐 that is all."
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetScript(func(_ context.Context, r model.Request) (model.Reply, error) {
			for i := 1; r.OnText != nil && i < len(answer); i++ {
				r.OnText(answer[:i])
				time.Sleep(time.Second)
			}
			return Says(answer), nil
		})
		w.Say(Carol, DM(Carol), "the key?")
		w.Say(Carol, Room, "@bot the key?")
		w.Wait(2 * time.Minute)
		drafts := strings.Join(w.Chat.Drafted(DM(Carol)), "\n")
		assert.Contains(t, drafts, "The key is\nThe key is [secret]\n")
		assert.NotContains(t, drafts, Secret[:2])
		assert.NotContains(t, drafts, "🔐")
		assert.Empty(t, w.Chat.Drafted(Room))
	})
}
