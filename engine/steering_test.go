package engine_test

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/internal/journal"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store"
)

// inTurn returns a script that gives these replies one after the other, each after a second, and then repeats what it was told.
func inTurn(replies ...model.Reply) Script {
	var next atomic.Int32
	return func(_ context.Context, r model.Request) (model.Reply, error) {
		time.Sleep(time.Second)
		if i := int(next.Add(1)) - 1; i < len(replies) {
			return replies[i], nil
		}
		return Says("told: " + r.Messages[len(r.Messages)-1].Content), nil
	}
}

// step returns a reply with text, and a call for each pair of a tool and its arguments.
func step(text string, pairs ...string) model.Reply {
	reply := Says(text)
	for pair := range slices.Chunk(pairs, 2) {
		reply.Message.Calls = append(reply.Message.Calls, model.Call{ID: rand.Text(), Name: pair[0], Arguments: pair[1]})
	}
	return reply
}

func deploysTake(w *World, d time.Duration) {
	w.OnDeploy(func(ctx context.Context) (tool.Result, error) {
		store.Sleep(ctx, d)
		return tool.Result{Text: "deployed"}, nil
	})
}

const stopIt = "STOP, do not restart anything"

func TestWhatComesDuringARunIsReadBeforePlannedCalls(t *testing.T) {
	for name, c := range map[string]struct {
		start string
		steer func(*World)
	}{
		"a message":            {"@bot go", func(w *World) { w.Say(Carol, Room, "@bot "+stopIt) }},
		"a message, to a task": {"/delegate ops go", func(w *World) { w.Say(Carol, Room, "@bot "+stopIt) }},
		"to another agent": {"/delegate @new:ops go", func(w *World) {
			w.Say(Carol, Room, "/agent review")
			w.Say(Alice, DM(Alice), "/pause review")
			assert.Contains(w.T, w.Say(Carol, Room, "@bot "+stopIt), "Passed on to task t1")
		}},
		"a comment": {"/delegate @new:ops go", func(w *World) { w.Say(Alice, DM(Alice), "/comment t1 "+stopIt) }},
		"in the thread": {"/delegate ops go", func(w *World) {
			assert.Contains(w.T, w.Say(Bob, onlyThread(w), "@bot "+stopIt), "Passed on to task t1")
		}},
		"a reply": {"/delegate @new:ops go", func(w *World) { w.Reply(Carol, Room, w.LastPost(Room).Ref, stopIt) }},
	} {
		t.Run(name, func(t *testing.T) {
			withThreads(t, func(t *testing.T, w *World) {
				w.SetPolicy("deploy", approvals.Auto)
				deploysTake(w, time.Second)
				w.SetScript(inTurn(step("", "deploy", `{"target":"a"}`, "deploy", `{"target":"b"}`, "echo", `{}`)))
				w.Say(Carol, Room, c.start)
				w.Wait(1500 * time.Millisecond)
				c.steer(w)
				w.Wait(3 * time.Second)
				assert.Equal(t, []string{`{"target":"a"}`}, w.Deploys())
				require.Len(t, w.Requests(), 2)
				assert.Contains(t, w.LastInput(), stopIt)
				assert.Equal(t, 2, strings.Count(w.LastMessages(), "Not run: a new message came first"))
				expectAlternation(t, w.LatestRequest().Messages)
				assert.Equal(t, journal.Done, w.RunReport("r1").State)
			})
		})
	}
}

func TestACallThatWaitedForAMessageCanBeMadeAgain(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.ConfigureOps(func(a *agent.Agent) { a.Limits.RepeatedCalls = 1 })
		w.SetScript(inTurn(step("", "deploy", `{"target":"a"}`), step("", "deploy", `{"target":"a"}`), step("", "deploy", `{"target":"a"}`)))
		w.Say(Carol, DM(Carol), "go")
		w.Say(Carol, DM(Carol), "carefully")
		w.Wait(1500 * time.Millisecond)
		w.ExpectNoCard()
		w.Crash(0)
		w.Wait(time.Second)
		assert.Equal(t, 1, strings.Count(w.LastMessages(), "carefully"))
		w.Card(Alice)
	})
}

func TestTheChatsAgentIsToldOfWorkThatDoesNotGetTheMessage(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), "/delegate research hang")
		assert.Contains(t, w.Say(Carol, DM(Carol), "only db1, please"), "Task t1 is being worked on and does not get this message")
	})
}

func TestStopWithdrawsACallThatOnlyWaitsForItsTurn(t *testing.T) {
	for _, stop := range []string{stopIt, "/stop", "No, stop!", "please stop", "how is it going?", "stop-loss at 40?", "Не нажимай stop?"} {
		InWorld(t, modules, func(t *testing.T, w *World) {
			w.Say(Carol, DM(Carol), OrderFor("deploy", "target", "b"))
			w.Press(Alice, w.Card(Alice), "Always allow")
			deploysTake(w, 20*time.Second)
			w.SetScript(inTurn(step("", "deploy", `{"target":"a"}`, "deploy", `{"target":"b"}`), Says("")))
			w.Say(Carol, DM(Carol), "go")
			w.Wait(3 * time.Second)
			w.Press(Alice, w.Card(Alice), "Approve")
			reply := w.Say(Carol, DM(Carol), stop)
			w.Wait(time.Minute)
			if strings.HasSuffix(stop, "?") {
				assert.Len(t, w.Deploys(), 3)
				return
			}
			assert.Contains(t, reply, "p3 is withdrawn, and will not run.")
			assert.Len(t, w.Deploys(), 2)
		})
	}
}

func TestStopIsMoreThanTheAnswerToAnOpenQuestion(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), OrderFor("deploy", "target", "b"))
		w.Press(Alice, w.Card(Alice), "Always allow")
		w.Say(Carol, DM(Carol), OrderFor("deploy", "target", "a")+"\n"+OrderFor("deploy", "target", "b")+"\n"+OrderFor("ask_human", "question", "Tell the team?"))
		assert.Contains(t, w.Say(Carol, DM(Carol), stopIt), "p3 is withdrawn")
	})
}

func TestAMessageInTheThreadDuringAnApprovedCallIsReadWithItsOutcome(t *testing.T) {
	withThreads(t, func(t *testing.T, w *World) {
		deploysTake(w, 20*time.Second)
		w.Say(Carol, Room, "/delegate ops "+deployProd)
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Contains(t, w.Say(Carol, onlyThread(w), "@bot then leave db2 alone"), "Passed on to task t1")
		w.Wait(time.Minute)
		assert.Regexp(t, `(?s)leave db2 alone.*deployed`, w.LastMessages())
	})
}

func TestTheThreadUnderAChatsStatusReachesItsRun(t *testing.T) {
	for _, stop := range []string{"@bot leave b alone", "/stop"} {
		withThreads(t, func(t *testing.T, w *World) {
			w.SetPolicy("deploy", approvals.Auto)
			deploysTake(w, 8*time.Second)
			w.SetScript(inTurn(step("", "deploy", `{"target":"a"}`, "deploy", `{"target":"b"}`)))
			w.Say(Carol, Room, "@bot go")
			w.Wait(6 * time.Second)
			w.Say(Carol, onlyThread(w), stop)
			w.Wait(time.Minute)
			assert.Len(t, w.Deploys(), 1)
		})
	}
}

func TestACommentIsReadOnlyForItsOwnTask(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/delegate ops "+deployProd)
		w.Say(Alice, DM(Alice), "/comment t1 drop the table")
		w.Say(Carol, Room, "@bot hello")
		w.Say(Alice, DM(Alice), "/cancel t1")
		w.Say(Carol, Room, "@bot hello again")
		assert.NotContains(t, w.LastMessages(), "drop the table", "its author would not count as having asked")
		assert.Zero(t, w.CountRows("inputs"))
	})
}

func TestWhoSteersIsToldThatTheyAreNoSecondPerson(t *testing.T) {
	inTeam(t, approvals.Condition{NotRequester: new(true)}, func(t *testing.T, w *World) {
		w.SetScript(inTurn(Says("unread"), step("", "deploy", `{"target":"a"}`), Says("")))
		w.Say(Carol, Room, "/delegate ops go")
		assert.Contains(t, w.Reply(Alice, Room, w.LastPost(Room).Ref, "deploy it"), "You now count as having asked")
		w.Wait(4 * time.Second)
		assert.Equal(t, []string{Bob}, mayApprove(w))
	})
}

func TestAnotherPersonsMessageSteersNothing(t *testing.T) {
	withThreads(t, func(t *testing.T, w *World) {
		w.SetPolicy("deploy", approvals.Auto)
		w.SetScript(inTurn(step("", "deploy", `{"target":"a"}`)))
		w.Say(Bob, Room, "/delegate ops go")
		w.Wait(time.Millisecond)
		w.Say(Carol, onlyThread(w), "@bot "+stopIt)
		w.Wait(4 * time.Second)
		assert.Len(t, w.Deploys(), 1)
		assert.NotContains(t, w.Task("t1").Result, stopIt)
		assert.Contains(t, w.Transcript(onlyThread(w)), stopIt, "she is answered in a conversation of her own")
	})
}

func TestACommentDuringTheLastStepIsInTheResult(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetScript(inTurn(Says("in English")))
		w.Say(Carol, DM(Carol), "/delegate ops write it")
		w.Say(Carol, DM(Carol), "/comment t1 in German, please")
		w.Wait(3 * time.Second)
		assert.Contains(t, w.Task("t1").Result, "in German, please")
		assert.NotContains(t, w.Transcript(DM(Carol)), "in English")
	})
}

func TestEachAgentOfATaskGetsItsCommentsAndItsReopeningNote(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetScript(inTurn())
		w.Say(Carol, DM(Carol), "/delegate ops,research look")
		w.Say(Carol, DM(Carol), "/comment t1 only db1")
		w.Wait(3 * time.Second)
		assert.Equal(t, 2, strings.Count(w.Task("t1").Result, "only db1"))
		w.Say(Carol, DM(Carol), "/reopen t1 now db2")
		w.Wait(3 * time.Second)
		assert.Equal(t, 2, strings.Count(w.Task("t1").Result, "now db2"))
	})
}

func TestACommentOnAScheduleSteersNoRunAndSaysSo(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), `/schedule ops "0 8 * * *" report`)
		assert.Contains(t, w.Say(Carol, DM(Carol), "/comment t1 keep it short"), "Its runs do not read")
		w.Wait(9 * time.Hour)
		assert.NotContains(t, w.LastMessages(), "keep it short")
	})
}

func TestAdviceBesideALastCallArrives(t *testing.T) {
	const save = `{"key":"plants","text":"twice a week"}`
	essay := strings.TrimSpace(strings.Repeat("A long piece of advice. ", 20))
	for name, c := range map[string]struct {
		replies []model.Reply
		posted  string
	}{
		"beside a save":    {[]model.Reply{step("Water them twice a week.", "memory_save", save), Says("I saved that.")}, "Water them twice a week.\n\nI saved that."},
		"said again":       {[]model.Reply{step("Twice a week.", "memory_save", save), Says("Twice a week. Saved.")}, "Twice a week. Saved."},
		"before a look":    {[]model.Reply{step("Let me look.", "echo", `{}`), Says("Fine.")}, "Fine."},
		"before an essay":  {[]model.Reply{step("Saving that first.", "memory_save", save), Says(essay)}, essay},
		"an essay, a look": {[]model.Reply{step(essay, "echo", `{}`), Says("See above.")}, essay + "\n\nSee above."},
		"a false claim":    {[]model.Reply{step("Saved!", "memory_save", `{}`), Says("That did not work.")}, "That did not work."},
		"the silent word":  {[]model.Reply{step("NOTHING_TO_REPORT", "memory_save", save), Says("Saved.")}, "Saved."},
		"a reason, a card": {[]model.Reply{step(essay, "deploy", `{"target":"a"}`), Says("It waits.")}, "It waits."},
	} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"memory", "test"} })
				w.SetScript(inTurn(c.replies...))
				w.Say(Carol, DM(Carol), "how often?")
				w.Wait(3 * time.Second)
				assert.Equal(t, c.posted, w.Transcript(DM(Carol)))
			})
		})
	}
}
