package engine_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/tool"
	"countersign/taskboard"
)

const (
	startsFresh = "This run starts fresh"
	askReports  = "call earlier_reports {}"
)

// withForeignDeploy makes deploy need no card, and its output foreign text.
func withForeignDeploy(w *World) {
	w.SetPolicy("deploy", approvals.Auto)
	w.OnDeploy(func(context.Context) (tool.Result, error) {
		return tool.Result{Text: "disk at 71%", Source: "the runbook disk"}, nil
	})
}

func TestAScheduleDoesNotMarkItself(t *testing.T) {
	for name, keys := range map[string][]string{"one agent": {"assignee: ops"}, "a collector": {"assignee: [ops, review]"}} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				withForeignDeploy(w)
				w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"test"} })
				w.ChangeSettings(func(s *instance.Settings) { s.Get("review").Tools = nil })
				w.LoadTaskFiles("disk", TaskFile(deployProd, append(keys, "schedule: @hourly")...))
				w.Wait(4 * time.Hour)
				assert.Len(t, w.Deploys(), 4)
				w.ExpectNoCard()
				assert.Equal(t, 4, w.CountRows("conversations WHERE agent = 'ops'"))
			})
		})
	}
}

func TestUnmarkedRunsShareTheirConversation(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetPolicy("deploy", approvals.Auto)
		w.Say(Carol, Room, `/schedule ops "@hourly" `+deployProd)
		w.Wait(3 * time.Hour)
		assert.Equal(t, 1, w.CountRows("conversations"))
		assert.Zero(t, w.TimesTold(startsFresh))
		assert.NotContains(t, w.Offered(), "earlier_reports")
		assert.Contains(t, w.Say(Carol, DM(Carol), askReports), "only a run of a recurring task")
	})
}

func TestEarlierReportsMarkTheRunThatAsksForThem(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		withForeignDeploy(w)
		w.LoadTaskFiles("disk", TaskFile(deployProd, "schedule: @hourly"))
		w.Wait(time.Hour)

		w.LoadTaskFiles("disk", TaskFile("look around", "schedule: @hourly"))
		w.Wait(time.Hour)
		assert.Contains(t, w.LastInput(), startsFresh)
		assert.Contains(t, w.Offered(), "earlier_reports")
		for _, m := range w.LatestRequest().Messages {
			assert.NotContains(t, m.Content, "disk at 71%")
		}

		w.LoadTaskFiles("disk", TaskFile(askReports+"\n"+deployProd, "schedule: @hourly"))
		w.Wait(time.Hour)
		assert.Contains(t, w.LastMessages(), "disk at 71%")
		assert.Len(t, w.Deploys(), 1)
		assert.Contains(t, w.Proposal("p1").Taint, "the runbook disk")
	})
}

func TestACardOfAMarkedRunOutlastsTheFreshStart(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		withForeignDeploy(w)
		w.Say(Carol, Room, `/schedule ops "@hourly" `+deployProd+"\n"+OrderFor("deploy", "target", "injected"))
		w.Wait(2 * time.Hour)
		assert.Len(t, w.Deploys(), 2)
		assert.Contains(t, w.LatestRequest().Messages[1].Content, "still open: p1 (deploy).")

		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Len(t, w.Deploys(), 3, "both runs waited for one call")
		w.ExpectStatus(taskboard.Done, "t2", "t3")
	})
}

func TestAnOutcomeThatNoRunHasReadMarksNoLaterRun(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.OnDeploy(func(context.Context) (tool.Result, error) {
			time.Sleep(time.Minute)
			return tool.Result{Text: "deployed", Source: "the runbook deploy"}, nil
		})
		w.Say(Carol, Room, `/schedule ops "@hourly" `+deployProd)
		w.Wait(time.Hour)
		w.Press(Alice, w.Card(Alice), "Always allow")
		w.Say(Carol, Room, "/cancel t2")
		w.Wait(time.Hour + 5*time.Minute)
		assert.Len(t, w.Deploys(), 2)
		w.ExpectNoCard()
	})
}

func TestMarkedMemoriesFilesAndCommentsMarkNoLaterRun(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		withForeignDeploy(w)
		w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"test", "memory", "files", "tasks"} })
		w.LoadTaskFiles("disk", TaskFile(strings.Join([]string{
			deployProd, remembering("deploy", "the deploy target prod is at 71%"),
			OrderFor("file_write", "path", "notes.md", "content", "71%"), OrderFor("task_update", "comment", "71%"),
		}, "\n"), "schedule: @hourly"))
		w.Wait(3 * time.Hour)
		assert.Equal(t, "71%", w.ReadOpsFile("notes.md"))
		assert.Len(t, w.Deploys(), 3)
		w.ExpectNoCard()
	})
}

func TestARunThatIsSentBackKeepsItsOwnWork(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		withForeignDeploy(w)
		w.LoadTaskFiles("disk", TaskFile(deployProd, "schedule: @hourly", "acceptance: true"))
		w.Wait(2 * time.Hour)
		first := w.Subtasks("disk")[0].ID
		w.SetScript(AnswersAfter(0, "71 of 100 GB"))
		w.Say(Alice, DM(Alice), "/sendback "+first+" give it in GB")
		w.ExpectStatus(taskboard.InReview, first)
		assert.Equal(t, 2, w.CountRows("conversations"))
		assert.Contains(t, w.LatestRequest().Messages[1].Content, "Task "+first+" runs")
	})
}

func TestReportsToADirectChatStayPrivateAfterATakeOver(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		withForeignDeploy(w)
		w.Say(Carol, DM(Carol), `/schedule ops "@hourly" `+askReports+"\n"+OrderFor("echo", "text", "noted"))
		w.SetScript(AnswersAfter(0, "carol earns 4321"))
		w.Wait(time.Hour)
		w.SetScript(Obey)
		w.Wait(time.Hour)
		require.Contains(t, w.LastMessages(), "4321")

		w.ChangePeople(Without(Carol))
		w.Say(Alice, DM(Alice), "/reopen t1")
		w.Wait(time.Hour)
		assert.Contains(t, w.LastMessages(), "No earlier run has reported anything.")
	})
}

func TestTheConversationsOfAScheduleDoNotPileUp(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		withForeignDeploy(w)
		w.Say(Carol, Room, `/schedule ops "@hourly" `+deployProd)
		w.Wait(10 * time.Hour)
		w.Say(Alice, Room, "/pause")
		w.SweepAfter(40, 30)
		w.ExpectStatus(taskboard.Todo, "t1")
		assert.Zero(t, w.CountRows("conversations")+w.CountRows("loaded")+w.CountRows("taint_marks"))
	})
}

func TestAMarkedCommentOnAScheduleMarksNoRun(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		withForeignDeploy(w)
		w.Say(Carol, DM(Carol), OrderFor("task_create", "assignees", "ops", "text", deployProd, "schedule", "@hourly"))
		w.Press(Alice, w.Card(Alice), "Approve")
		w.Say(Carol, DM(Carol), deployProd+"\n"+OrderFor("task_update", "id", "t2", "comment", "the disk is at 71%"))
		w.Press(Alice, w.Card(Alice), "Approve")
		require.Equal(t, 1, w.CountRows("task_comments WHERE task = 't2'"))

		w.Wait(2 * time.Hour)
		assert.Len(t, w.Deploys(), 3)
		w.ExpectNoCard()
	})
}
