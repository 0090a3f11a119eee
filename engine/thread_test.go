package engine_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/control"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/internal/workflow"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/storetest"
	"countersign/taskboard"
)

func withThreads(t *testing.T, test func(*testing.T, *World)) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Threads = true
		w.Crash(0)
		test(t, w)
	})
}

// onlyThread returns the thread under the room's one post.
func onlyThread(w *World) channel.Place {
	w.T.Helper()
	posts := w.Chat.Posts(Room)
	require.Len(w.T, posts, 1, w.Transcript(Room))
	return channel.Place{Chat: Room.Chat, Thread: posts[0].Ref.ID}
}

func TestAllAboutADelegatedTaskGoesUnderTheReply(t *testing.T) {
	withThreads(t, func(t *testing.T, w *World) {
		w.OnDeploy(func(context.Context) (tool.Result, error) { return tool.Result{}, errors.New("no route") })
		assert.Contains(t, w.Say(Carol, Room, "/delegate ops "+deployProd), "Task t1 is with ops")
		w.Crash(time.Hour)
		w.Press(Alice, w.Card(Alice), "Approve")
		w.ExpectStatus(taskboard.Done, "t1")
		ended := w.Task("t1")
		storetest.Write(t, w.DB, func(tx *store.Tx) error {
			return w.Host.Workflow.Report(tx, ended, workflow.Notice("t1", "later news"))
		})
		w.Wait(0)
		assert.Regexp(t, `(?s)Staged as p1.*An action failed.*told: .*no route.*later news`, w.Transcript(onlyThread(w)))
	})
}

func TestReviewCardsNudgesAndSubtasksShareTheThread(t *testing.T) {
	withThreads(t, func(t *testing.T, w *World) {
		w.SetScripts(map[string]Script{"research": BreaksDown})
		require.NoError(t, w.ActVia("cli", "", func(tx *store.Tx, by control.Actor) error {
			task, err := w.Delegate(tx, by, taskboard.Spec{
				Text: OrderFor("task_create", "assignees", []string{"research"}, "text", "dig"), Assignees: []string{"ops"},
				Acceptance: "it is found", ReportTo: relay.Address{Channel: "chat", Place: Room},
			})
			if err != nil {
				return err
			}
			return w.Host.Workflow.Report(tx, task, workflow.Notice(task.ID, "the opening"))
		}))
		w.Wait(3 * Day)
		assert.Equal(t, "the opening", w.Transcript(Room))
		for _, want := range []string{"Task t2 failed", "Ready for review", "Reminder"} {
			assert.Contains(t, w.Transcript(onlyThread(w)), want)
		}
		w.Press(Alice, w.OnlyCard(onlyThread(w), "Accept"), "Accept")
		w.ExpectStatus(taskboard.Done, "t1")
	})
}

func TestEachRunOfAScheduleHasItsOwnThread(t *testing.T) {
	withThreads(t, func(t *testing.T, w *World) {
		w.Say(Carol, Room, `/schedule ops,research "0 * * * *" check`)
		w.Wait(2*time.Hour + time.Minute)
		assert.Len(t, w.Chat.Posts(Room), 3, w.Transcript(Room))
		assert.Contains(t, w.Say(Carol, Room, "/now t1"), "Running now")
		posts := w.Chat.Posts(Room)
		require.Len(t, posts, 4)
		assert.Len(t, w.Chat.Posts(channel.Place{Chat: Room.Chat, Thread: posts[3].Ref.ID}), 1)
	})
}

func TestPlainChatInARoomOpensNoThread(t *testing.T) {
	withThreads(t, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "@bot "+deployProd)
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Len(t, w.Chat.Posts(Room), 2)
	})
}

func TestAQuestionInAThreadIsAnsweredThere(t *testing.T) {
	withThreads(t, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/delegate ops "+OrderFor("ask_human", "question", "which one?"))
		w.OnlyCard(onlyThread(w), "Done")
		w.Say(Bob, onlyThread(w), "@bot what is this?")
		w.ExpectStatus(taskboard.InProgress, "t2")
		w.Say(Carol, onlyThread(w), "@bot the blue one")
		assert.Equal(t, "the blue one", w.Task("t2").Result)
		w.ExpectStatus(taskboard.Done, "t1")
	})
}

func TestAFollowUpInTheThreadKnowsTheTask(t *testing.T) {
	withThreads(t, func(t *testing.T, w *World) {
		w.SetScript(AnswersAfter(0, "The disk is full."))
		w.Say(Carol, Room, "/delegate ops look at db1")
		w.Wait(time.Minute)
		w.SetScript(Obey)
		assert.Contains(t, w.Say(Carol, onlyThread(w), "@bot which disk?"), "which disk?")
		w.Say(Carol, onlyThread(w), "@bot thanks")
		expectAlternation(t, w.LatestRequest().Messages)
		assert.Contains(t, w.LastMessages(), "look at db1")
		assert.Equal(t, 1, strings.Count(w.LastMessages(), "The disk is full."))
	})
}

func TestStopInTheThreadStopsItsTask(t *testing.T) {
	withThreads(t, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/delegate ops hang")
		assert.Contains(t, w.Say(Bob, onlyThread(w), "/stop"), "Nothing is running")
		assert.Contains(t, w.Say(Carol, onlyThread(w), "/stop"), "Stopped 1 run")
	})
}

func TestAThreadIsForgottenOnceItsTaskIsOld(t *testing.T) {
	withThreads(t, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/delegate ops look")
		w.Say(Carol, Room, "/delegate @bob look")
		w.SweepAfter(40, 30)
		kept, err := store.Values[string](w.DB, `SELECT work FROM threads`)
		require.NoError(t, err)
		assert.Equal(t, []string{"t2"}, kept)
	})
}
