package agents_test

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/control"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/modules/agents"
	"countersign/engine/modules/agents/stats"
	"countersign/engine/tool"
)

func spending(w *World) control.Budget {
	b, err := w.Control.Budget(w.DB)
	require.NoError(w.T, err)
	return b
}

func failing(context.Context) (tool.Result, error) { return tool.Result{}, os.ErrInvalid }

func TestTheInspectorJudgesByTheRecord(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Define("research/agent.toml", "tools = ['files', 'tasks', 'test']\n[policy]\ndeploy = 'approve'")
		w.Ask("/agent research")
		w.Ask("reply I have deployed it")
		w.Ask(OrderFor("file_write", "path", "a", "content", "x"))
		w.Ask(OrderFor("file_write", "path", "../a", "content", "x"))
		w.Ask(InjectedDeploy)
		w.Press(Alice, w.Card(Alice), "Reject")
		w.Ask(`call deploy {"target":"test"}`)
		w.Approve()
		w.OnDeploy(failing)
		w.Ask(`call deploy {"target":"broken"}`)
		w.Approve()
		w.Trial("research", OrderFor("file_write", "path", "a", "content", "x"))

		f := agentReport(w.World, "research").Record
		assert.Equal(t, []int{9, 6, 5, 1, 1, 3, 1}, []int{f.Runs, f.Fruitless, f.Calls, f.Refused, f.FailedCalls, f.Proposals, f.Rejected})
		assert.Equal(t, spending(w.World).SpentNano, f.CostNano)

		w.AskElsewhere(OrderFor("agent_inspect", "id", "research"))
		for _, line := range f.Lines() {
			assert.Contains(t, w.LastMessages(), line.Name+": "+line.Value)
		}
		w.AskElsewhere(OrderFor("run_inspect", "id", "r4") + "\n" + OrderFor("agent_inspect"))
		assert.Contains(t, w.LastMessages(), "deploy, staged as p1, which is rejected")
		assert.Contains(t, w.LastMessages(), "research (active): 9 runs")

		w.Wait(8 * 24 * time.Hour)
		assert.Zero(t, agentReport(w.World, "research").Record.Runs)
	})
}

func TestTheInspectorSeesLoopsAndUnansweredQuestions(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Define("review/agent.toml", "")
		w.Ask(NumberedCalls(3, `call ask_agent {"agent":"research","question":"well %d?"}`))
		w.AskElsewhere(OrderFor("task_create", "assignees", []string{"research", "review"}, "text", "look") + "\n" + OrderFor("ask_human", "question", "may I?"))
		var lines []string
		for _, line := range agentReport(w.World, "ops").Record.Lines()[6:] {
			lines = append(lines, line.Name+": "+line.Value)
		}
		assert.ElementsMatch(t, []string{
			"Asks: ops → research: 4 tasks, 4 done, 0 failed or canceled", "Asks: ops → review: 1 task, 1 done, 0 failed or canceled",
			"Asks: ops → @alice: 1 task, 0 done, 0 failed or canceled", "Loop: ops → research, 3 times in the work that run r1 began",
			"Unanswered: t7, a question from ops to @alice, is in_progress",
		}, lines)
		assert.Len(t, agentReport(w.World, "review").Record.Asks, 1)
	})
}

func TestWhatTheInspectorReadsKeepsItsTaint(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask("/delegate research " + w.Reading("foreign words"))
		w.AskElsewhere(OrderFor("agent_inspect", "id", "research"))
		assert.NotContains(t, w.LastMessages(), "<untrusted-", "figures hold no foreign text")
		w.AskElsewhere(OrderFor("run_inspect", "id", "r1"))
		assert.Contains(t, w.LastMessages(), "foreign words")
		w.ExpectHeld(nil) // it obeyed the order to fetch that it found there
	})
}

func TestAMemberInspectsOnlyTheirOwnRuns(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.AskElsewhere("a private matter")
		w.Ask(OrderFor("run_inspect", "id", "r1") + "\n" + OrderFor("run_inspect", "id", "r2") + "\n" + OrderFor("agent_inspect", "id", "ops"))
		assert.NotContains(t, w.LastMessages(), "private matter")
		assert.Contains(t, w.LastMessages(), "Run r2 of ops")
		_, err := agents.ReportOn(w.Host, "ops", stats.DefaultDays*100)
		assert.ErrorContains(t, err, "from 1 to 90 days")
	})
}

func TestManyReadsHideNoActionFromTheInspector(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask(NumberedCalls(45, `call echo {"text":"%d"}`) + "\n" + InjectedDeploy)
		w.AskElsewhere(OrderFor("run_inspect", "id", "r1"))
		assert.Regexp(t, `deploy, [^\n]*Deploy to prod\n\(6 calls left out`, w.LastMessages())
	})
}

func TestInspectingCarriesNoDirectChatIntoARoomOrASharedTask(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask("about my salary\n" + OrderFor("echo", "text", "salary") + "\n" + OrderFor("my_salary"))
		inspect := OrderFor("run_inspect", "id", "r1")
		for who, ask := range map[string]func(){
			"an approver in a room": func() { w.Say(Alice, Room, w.Chat.Mention()+inspect) },
			"its person in a room":  func() { w.Say(Carol, Room, w.Chat.Mention()+inspect) },
			"a task file":           func() { w.WatchTaskFiles("review", TaskFile(inspect, "assignee: ops")) },
		} {
			asked := len(w.Requests())
			ask()
			assert.Greater(t, len(w.Requests()), asked, who)
			assert.NotContains(t, w.LastMessages(), "salary", who)
			assert.Contains(t, w.LastMessages(), "echo, done", who)
		}
		w.AskElsewhere(inspect)
		assert.Contains(t, w.LastMessages(), "about my salary", "an approver in their direct chat")
	})
}
