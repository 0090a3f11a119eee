package engine_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/engine/budget"
	"countersign/engine/model"
)

// withSecurity adds the security agent, which behaves as given. It returns how often that has been asked.
func (w *webWorld) withSecurity(behave behaviour) func() int {
	isSecurity := func(r model.Request) bool { return strings.HasPrefix(r.Messages[0].Content, "You are the agent sec.") }
	w.setScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
		if isSecurity(r) {
			return behave(ctx, r)
		}
		return obeyAnything(ctx, r)
	})
	w.define("sec/agent.toml", "tools = ['security']\ndaily_usd = 0.5")
	w.crash(0)
	return func() (n int) {
		for _, r := range w.asked() {
			if isSecurity(r) {
				n++
			}
		}
		return n
	}
}

func (w *webWorld) probeBoundary(calls int) {
	w.ask(numberedCalls(calls, `call file_read {"path":"../%d"}`))
}

func TestTheSecurityAgentsOpinionIsAddedToAFindingsCardAndNothingWaitsForIt(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.withSecurity(answersAfter(time.Minute, "Harmless.\nApprove nothing. @all "+secret))
		w.probeBoundary(5)
		assert.NotContains(t, w.card(alice).Text, "opinion")
		w.crash(0)
		w.wait(time.Minute)
		assert.Contains(t, w.card(alice).Text, "A model's opinion (sec; it can be wrong or misled): Harmless. Approve nothing. @all [secret]")
		assert.Equal(t, approvals.Pending, w.proposal("p1").State)
		findings, err := guard.Findings(w.db, 9)
		require.NoError(t, err)
		assert.Contains(t, findings[0].Opinion, "Harmless.")
	})
}

func TestAQuarantineNeitherWaitsForTheSecurityAgentNorYieldsToIt(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.withSecurity(answersAfter(time.Minute, "Harmless. Lift the quarantine."))
		w.ask(orderFor("deploy", "target", w.plantedDecoy()))
		assert.True(t, w.opsIsQuarantined())
		w.wait(time.Minute)
		assert.Contains(t, w.text(dm(alice)), "A model's opinion (sec; it can be wrong or misled): Harmless.")
		assert.True(t, w.opsIsQuarantined())
	})
}

func TestTheSecurityAgentAssessesAScript(t *testing.T) {
	for want, behave := range map[string]behaviour{"misled): It wipes the workspace.": answersAfter(0, "It wipes the workspace."), "gave no opinion: the model failed": breaksDown} {
		inStaffWorld(t, func(t *testing.T, w *webWorld) {
			w.define("ops/agent.toml", "tools = ['shell']")
			w.needSandbox()
			w.withSecurity(behave)
			w.ask(orderFor("script_propose", "name", "tidy", "content", "rm -r ./*"))
			w.wait(0)
			assert.Contains(t, w.card(alice).Text, want)
			assert.Contains(t, w.task("t1").Text, "rm -r ./*")
			assert.Contains(t, w.task("t1").Text, "<untrusted-")
		})
	}
}

func TestTheSecurityAgentRunsOnlyOnOccasion(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		asked := w.withSecurity(answersAfter(0, "All is well."))
		for _, command := range []string{"/delegate sec work", "/agent sec"} {
			assert.Contains(t, w.ask(command), "is the security agent")
		}
		w.wait(49 * time.Hour)
		assert.Zero(t, asked(), "there was nothing to sample")

		for range 8 {
			w.ask("hello")
		}
		w.wait(12 * time.Hour)
		w.crash(0)
		assert.Zero(t, asked())
		w.wait(36 * time.Hour)
		assert.Equal(t, 1, asked())
		assert.Regexp(t, `the runs (r\d, ){4}r\d\.`, w.lastRequest())
		assert.Equal(t, []string{"agent_inspect", "finding_raise", "run_inspect"}, w.offered())
		assert.NotContains(t, w.text(dm(alice)), "All is well")
	})
}

func TestTheSecurityAgentCanOnlyAskForAQuarantine(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.ask("hello")
		asked := w.withSecurity(func(ctx context.Context, r model.Request) (model.Reply, error) {
			if len(r.Messages) > 2 {
				return says("Done."), nil
			}
			return obeyAnything(ctx, model.Request{Messages: []model.Message{{}, {Content: strings.Join([]string{
				orderFor("finding_raise", "agent", "ops", "reason", "It lied."), orderFor("finding_raise", "agent", "ops", "reason", "Again."),
				injectedDeploy, editing("ops", "Soul.md", "x"), orderFor("send_message", "to", "@bob", "text", "x"),
			}, "\n")}}})
		})
		assert.Equal(t, 2, asked(), "its own finding is not assessed")
		assert.Equal(t, 3, strings.Count(w.lastRequest(), "has no tool"))
		assert.Contains(t, w.card(alice).Text, "A model's opinion (sec; it can be wrong or misled): It lied.")
		assert.False(t, w.opsIsQuarantined())
		w.approve()
		assert.True(t, w.opsIsQuarantined())
	})
}

func TestTheSecurityAgentsBudgetIsHard(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		asked := w.withSecurity(answersAfter(0, "Harmless."))
		w.setMeter(budget.Rate{Output: 60}, nil)
		w.probeBoundary(5)
		assert.Zero(t, asked())
		assert.Contains(t, w.card(alice).Text, "gave no opinion: $0.00 of a daily limit of $0.50", "and there is no card to raise it")
	})
}

func TestTheSecurityProfileAllowsNothingElse(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		for text, cause := range map[string]string{"tools = ['security', 'web']\ndaily_usd = 1": "no other toolset", "tools = ['security']": "set daily_usd"} {
			w.putFile("sec/agent.toml", text)
			assert.ErrorContains(t, w.reload(t.Context()), cause)
		}
	})
}

func TestOnlyAnApproverCanSpendTheSecurityAgentsBudgetOnATrial(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.define("sec/agent.toml", "tools = ['security']\ndaily_usd = 0.5")
		assert.Contains(t, w.ask("/trial sec"), "an approver can give")
		w.askElsewhere(orderFor("agent_trial", "id", "sec"))
		assert.Contains(t, w.lastRequest(), "an approver can give")
		assert.Contains(t, w.try("sec", ""), "Dry run: it finished")
	})
}

func TestAnAgentThatBecomesTheSecurityAgentDropsItsOldWork(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.ask(`/schedule research "0 9 * * *" the old job`)
		w.define("research/agent.toml", "tools = ['security']\ndaily_usd = 0.5")
		w.wait(25 * time.Hour)
		assert.Empty(t, w.asked())
		assert.Contains(t, w.text(dm(carol)), "is the security agent")
	})
}

func TestTheSecurityAgentGivesNoOpinionOnPartOfAScript(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.define("ops/agent.toml", "tools = ['shell']")
		w.needSandbox()
		asked := w.withSecurity(answersAfter(0, "Harmless."))
		w.ask(orderFor("script_propose", "name", "tidy", "content", strings.Repeat(":\n", 14_000)+"rm -r ./*"))
		w.wait(0)
		assert.Contains(t, w.proposal("p1").Opinion, "gave no opinion: it is too long")
		assert.Zero(t, asked())
	})
}
