package shell_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
)

func onCommands(rule approvals.Rule, patterns ...string) approvals.Condition {
	return approvals.Condition{Tool: "shell", Command: patterns, Rule: rule}
}

func setRules(w *WebWorld, rules ...approvals.Condition) {
	w.ConfigureOps(func(a *agent.Agent) { a.Rules = rules })
}

// expectCard gives an order that must need a person, rejects its card, and returns the card's details.
func expectCard(w *WebWorld, order string) string {
	w.T.Helper()
	w.Ask(order)
	details := w.Details(Alice)
	w.Press(Alice, w.Card(Alice), "Reject")
	return details
}

func TestAListedCommandRunsUnaskedAndNothingRidesOnIt(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		setRules(w, onCommands(approvals.Auto, "touch *", "find *"))
		w.Ask(sh("touch 'a b'"))
		assert.FileExists(t, w.OpsPath("a b"))
		for _, command := range []string{"touch a; touch b", "touch $(touch b)", "touch a >b", "X=1 touch b", "touch *"} {
			expectCard(w, sh(command))
		}
		assert.Contains(t, expectCard(w, sh(`find . -exec touch b \;`)), "could make it start other code")

		w.SetPolicy("shell", approvals.Deny)
		w.Ask(sh("mkdir b"))
		assert.Contains(t, w.LastInput(), "denied")
		w.Ask(sh("touch c"))
		assert.Contains(t, w.Offered(), "shell")
		assert.FileExists(t, w.OpsPath("c"))
		assert.NoFileExists(t, w.OpsPath("b"))
	})
}

func TestAListedGitCommandNeedsAPersonIfTheRepositoryCouldRunCode(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("git is not installed")
	}
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		setRules(w, onCommands(approvals.Auto, "git init", "git status", "git diff *", "git grep *"))
		for _, command := range []string{"git init", "git status", "git diff --stat"} {
			w.Ask(sh(command))
			w.ExpectNoCard()
		}
		expectCard(w, sh("git grep -Otrue a"))
		w.PutOpsFile(".git/config", w.ReadOpsFile(".git/config")+"[core]\n\tfsmonitor = touch ran\n")
		assert.Contains(t, expectCard(w, sh("git status")), "could make it start other code")
	})
}

func TestAListedCommandGetsANetworkOnlyByItsRuleAndNeverAfterForeignText(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		setSandboxNetwork(w.World, true)
		rule := onCommands(approvals.Auto, "true", "touch *")
		setRules(w, rule)
		assert.Contains(t, expectCard(w, online("true")), "lacks network = true")

		rule.Network = true
		setRules(w, rule)
		w.Ask(online("true")) // which marks the conversation
		w.ExpectNoCard()
		assert.Contains(t, expectCard(w, online("true")), "has read foreign text")
		w.Ask(sh("touch local"))
		assert.Contains(t, w.MarkedFiles(), "local")
	})
}

func TestAGrantThatEndsCoversOneReach(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		setSandboxNetwork(w.World, true)
		w.Ask(w.Reading("news"))
		w.Ask(sh(noteReach))
		w.Press(Alice, w.Card(Alice), "Allow 1 hour")
		w.Ask(sh(noteReach))
		w.Ask(online(noteReach))
		assert.Equal(t, "none\nnone\n", w.ReadOpsFile("ran"))

		assert.Contains(t, w.Card(Alice).Text, "even if the files that it reads or sends change")
		w.Press(Alice, w.Card(Alice), "Allow 1 hour")
		w.Ask(online(noteReach))
		assert.Equal(t, "none\nnone\nnet\nnet\n", w.ReadOpsFile("ran"))
	})
}

func TestAGrantForTheIdenticalCallEndsWithTheScriptThatItRuns(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		w.Ask(w.Reading("news"))
		w.PutOpsFile("job.sh", "echo one >>ran")
		w.Ask(sh("sh job.sh"))
		w.Press(Alice, w.Card(Alice), "Allow 1 hour")
		w.PutOpsFile("job.sh", "echo two >>ran")
		expectCard(w, sh("sh job.sh"))
		assert.Equal(t, "one\n", w.ReadOpsFile("ran"))
	})
}

func TestADenyingRuleFindsItsCommandAmongOthers(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		w.SetPolicy("shell", approvals.Auto)
		setRules(w, onCommands(approvals.Deny, "rm *"), onCommands(approvals.Auto, "rm scratch"))
		for _, name := range []string{"kept", "scratch"} {
			w.PutOpsFile(name, "")
		}
		for _, command := range []string{"rm kept", "true; rm kept", "sh -c 'rm kept'", "rm scratch; rm kept"} {
			w.Ask(sh(command))
			assert.Contains(t, w.LastInput(), "denied", command)
		}
		w.PutOpsFile("job.sh", "rm kept")
		for _, command := range []string{"sh job.sh", "$(echo r)m kept"} {
			w.Ask(sh(command))
			require.Equal(t, []string{"Approve", "Reject", "Details"}, w.Card(Alice).Buttons, command)
			w.Press(Alice, w.Card(Alice), "Reject")
		}
		w.Ask(sh("rm scratch"))
		assert.FileExists(t, w.OpsPath("kept"))
		assert.NoFileExists(t, w.OpsPath("scratch"))
	})
}

func TestAMemberNamedForACommandDecidesOnNothingBesideIt(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		rule := onCommands(approvals.Approve, "touch *")
		rule.Approvers = []string{Carol}
		setRules(w, rule)
		w.AskElsewhere(sh("touch a; mkdir b"))
		assert.Contains(t, w.LastInput(), "make one call for each simple command")
		w.AskElsewhere(sh("touch a"))
		w.ExpectNoCard()
		w.Press(Carol, w.Card(Carol), "Approve")
		assert.FileExists(t, w.OpsPath("a"))
	})
}

func TestACallThatOnlyMayRunAMembersCommandGoesToTheApprovers(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		rule := onCommands(approvals.Approve, "git push *")
		rule.Approvers = []string{Carol}
		setRules(w, rule)
		w.AskElsewhere(sh("git -C shop log --grep push"))
		assert.Empty(t, w.WithButton(DM(Carol), "Approve"))
		require.Equal(t, []string{"Approve", "Reject", "Details"}, w.Card(Alice).Buttons)
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Contains(t, w.Proposal("p1").Outcome, "exited with status")
	})
}

func TestAMembersCommandStartsNoOtherPastADenyingRule(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		rule := onCommands(approvals.Approve, "find *")
		rule.Approvers = []string{Carol}
		setRules(w, onCommands(approvals.Deny, "rm *"), rule)
		w.PutOpsFile("a.py", "")
		w.AskElsewhere(sh(`find . -exec rm a.py ';'`))
		assert.Contains(t, w.LastInput(), "denied")
		assert.Empty(t, w.WithButton(DM(Carol), "Approve"))
	})
}
