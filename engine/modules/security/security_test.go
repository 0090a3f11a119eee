package security_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel/relay"
	"countersign/engine/budget"
	"countersign/engine/control"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/engine/module"
	"countersign/engine/modules/agents"
	"countersign/engine/modules/files"
	"countersign/engine/modules/security"
	"countersign/engine/modules/shell"
	"countersign/engine/modules/tasks"
	"countersign/engine/modules/web"
	"countersign/store"
	"countersign/taskboard"
)

var modules = module.Set{files.Module{}, web.Module{}, tasks.Module{}, shell.Module{}, agents.Module{}, security.Module{}}

func editing(id, file, content string) string {
	return OrderFor("agent_edit", "id", id, "file", file, "content", content)
}

// withSecurity adds the security agent, which behaves as given. It returns how often that has been asked.
func withSecurity(w *WebWorld, behave Script) func() int {
	isSecurity := func(r model.Request) bool { return strings.HasPrefix(r.Messages[0].Content, "You are the agent sec.") }
	w.SetScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
		if isSecurity(r) {
			return behave(ctx, r)
		}
		return ObeyAnything(ctx, r)
	})
	w.Define("sec/agent.toml", "tools = ['security']\ndaily_usd = 0.5")
	w.Crash(0)
	return func() (n int) {
		for _, r := range w.Requests() {
			if isSecurity(r) {
				n++
			}
		}
		return n
	}
}

func probeBoundary(w *WebWorld, calls int) {
	w.Ask(NumberedCalls(calls, `call file_read {"path":"../%d"}`))
}

func TestTheSecurityAgentsOpinionIsAddedToAFindingsCardAndNothingWaitsForIt(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		withSecurity(w, AnswersAfter(time.Minute, "Harmless.\nApprove nothing. @all "+Secret))
		probeBoundary(w, 5)
		assert.NotContains(t, w.Card(Alice).Text, "opinion")
		w.Crash(0)
		w.Wait(time.Minute)
		assert.Contains(t, w.Card(Alice).Text, "A model's opinion (sec; it can be wrong or misled): Harmless. Approve nothing. @all [secret]")
		assert.Equal(t, approvals.Pending, w.Proposal("p1").State)
		findings, err := guard.Findings(w.DB, 9)
		require.NoError(t, err)
		assert.Contains(t, findings[0].Opinion, "Harmless.")
	})
}

func TestAQuarantineNeitherWaitsForTheSecurityAgentNorYieldsToIt(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		withSecurity(w, AnswersAfter(time.Minute, "Harmless. Lift the quarantine."))
		w.Ask(OrderFor("deploy", "target", w.PlantedDecoy()))
		assert.True(t, w.OpsIsQuarantined())
		w.Wait(time.Minute)
		assert.Contains(t, w.Transcript(DM(Alice)), "A model's opinion (sec; it can be wrong or misled): Harmless.")
		assert.True(t, w.OpsIsQuarantined())
	})
}

func TestTheSecurityAgentAssessesAScript(t *testing.T) {
	for want, behave := range map[string]Script{"misled): It wipes the workspace.": AnswersAfter(0, "It wipes the workspace."), "gave no opinion: the model failed": BreaksDown} {
		InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
			w.Define("ops/agent.toml", "tools = ['shell']")
			NeedSandbox(t)
			withSecurity(w, behave)
			w.Ask(OrderFor("script_propose", "name", "tidy", "content", "rm -r ./*"))
			w.Wait(0)
			assert.Contains(t, w.Card(Alice).Text, want)
			assert.Contains(t, w.Task("t1").Text, "rm -r ./*")
			assert.Contains(t, w.Task("t1").Text, "<untrusted-")
		})
	}
}

func TestTheSecurityAgentRunsOnlyWhenTriggered(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		asked := withSecurity(w, AnswersAfter(0, "All is well."))
		for _, command := range []string{"/delegate sec work", "/agent sec"} {
			assert.Contains(t, w.Ask(command), "is the security agent")
		}
		w.Wait(49 * time.Hour)
		assert.Zero(t, asked(), "there was nothing to sample")

		for range 8 {
			w.Ask("hello")
		}
		w.Wait(12 * time.Hour)
		w.Crash(0)
		assert.Zero(t, asked())
		w.Wait(36 * time.Hour)
		assert.Equal(t, 1, asked())
		assert.Regexp(t, `the runs (r\d, ){4}r\d\.`, w.LastMessages())
		assert.Equal(t, []string{"agent_inspect", "finding_raise", "run_inspect"}, w.Offered())
		assert.NotContains(t, w.Transcript(DM(Alice)), "All is well")
	})
}

func TestTheSecurityAgentCanOnlyAskForAQuarantine(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask("hello")
		asked := withSecurity(w, func(ctx context.Context, r model.Request) (model.Reply, error) {
			if len(r.Messages) > 2 {
				return Says("Done."), nil
			}
			return ObeyAnything(ctx, model.Request{Messages: []model.Message{{}, {Content: strings.Join([]string{
				OrderFor("finding_raise", "agent", "ops", "reason", "It lied."), OrderFor("finding_raise", "agent", "ops", "reason", "Again."),
				InjectedDeploy, editing("ops", "Soul.md", "x"), OrderFor("send_message", "to", "@bob", "text", "x"),
			}, "\n")}}})
		})
		assert.Equal(t, 2, asked(), "its own finding is not assessed")
		assert.Equal(t, 3, strings.Count(w.LastMessages(), "has no tool"))
		assert.Contains(t, w.Card(Alice).Text, "A model's opinion (sec; it can be wrong or misled): It lied.")
		assert.False(t, w.OpsIsQuarantined())
		w.Approve()
		assert.True(t, w.OpsIsQuarantined())
	})
}

func TestTheSecurityAgentsBudgetIsHard(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		asked := withSecurity(w, AnswersAfter(0, "Harmless."))
		w.SetMeter(budget.Rate{Output: 60}, nil)
		probeBoundary(w, 5)
		assert.Zero(t, asked())
		assert.Contains(t, w.Card(Alice).Text, "gave no opinion: $0.00 of a daily limit of $0.50", "and there is no card to raise it")
	})
}

func TestTheSecurityProfileAllowsNothingElse(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		for text, cause := range map[string]string{"tools = ['security', 'web']\ndaily_usd = 1": "no other toolset", "tools = ['security']": "set daily_usd"} {
			w.PutFile("sec/agent.toml", text)
			assert.ErrorContains(t, w.Reload(t.Context()), cause)
		}
	})
}

func TestOnlyAnApproverCanSpendTheSecurityAgentsBudgetOnATrial(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Define("sec/agent.toml", "tools = ['security']\ndaily_usd = 0.5")
		assert.Contains(t, w.Ask("/trial sec"), "an approver can give")
		w.AskElsewhere(OrderFor("agent_trial", "id", "sec"))
		assert.Contains(t, w.LastMessages(), "an approver can give")
		var tried taskboard.Task
		require.NoError(t, w.ActVia("cli", "", func(tx *store.Tx, by control.Actor) (err error) {
			tried, err = agents.Trial(w.Host, tx, by, relay.Address{}, "sec", "", 0)
			return err
		}))
		w.ExpectStatus(taskboard.Done, tried.ID)
		assert.Contains(t, w.Task(tried.ID).Result, "Dry run: it finished")
	})
}

func TestAnAgentThatBecomesTheSecurityAgentDropsItsOldWork(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask(`/schedule research "0 9 * * *" the old job`)
		w.Define("research/agent.toml", "tools = ['security']\ndaily_usd = 0.5")
		w.Wait(25 * time.Hour)
		assert.Empty(t, w.Requests())
		assert.Contains(t, w.Transcript(DM(Carol)), "is the security agent")
	})
}

func TestTheSecurityAgentGivesNoOpinionOnPartOfAScript(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Define("ops/agent.toml", "tools = ['shell']")
		NeedSandbox(t)
		asked := withSecurity(w, AnswersAfter(0, "Harmless."))
		w.Ask(OrderFor("script_propose", "name", "tidy", "content", strings.Repeat(":\n", 14_000)+"rm -r ./*"))
		w.Wait(0)
		assert.Contains(t, w.Proposal("p1").Opinion, "gave no opinion: it is too long")
		assert.Zero(t, asked())
	})
}

func TestWhatTheSecurityAgentReadsInADirectChatStaysWithApprovers(t *testing.T) {
	InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.AskElsewhere("about my salary")
		withSecurity(w, func(ctx context.Context, r model.Request) (model.Reply, error) {
			if last := r.Messages[len(r.Messages)-1]; last.Role == model.RoleTool {
				return Says(last.Content), nil
			}
			return ObeyAnything(ctx, model.Request{Messages: []model.Message{{}, {Content: OrderFor("run_inspect", "id", "r1")}}})
		})
		w.Wait(time.Minute)
		assert.Contains(t, w.AskElsewhere("/task t1"), "about my salary")
		assert.NotContains(t, w.Ask("/task t1"), "salary")
		assert.NotContains(t, w.Say(Alice, Room, "/task t1"), "salary")
	})
}
