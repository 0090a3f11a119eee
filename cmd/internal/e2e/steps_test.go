package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// withDeploy defines a runbook of steps whose rollout runs the script. The function that it returns lists the steps that have begun.
func withDeploy(t *testing.T, timeout, rollout string) ([]option, func() string) {
	dir := t.TempDir()
	step := func(name, script string) option {
		return withConfig("runbooks."+name, set("dir", dir), set("timeout", timeout), `command = ["sh", "-c", 'echo $0 >>log; `+script+`', "`+name+`"]`)
	}
	options := []option{
		step("migrate", "echo step one"), step("rollout", rollout), step("verify", "true"), step("rollback", "true"),
		withConfig("runbooks.deploy", `description = "Deploy"`, `steps = ["migrate", "rollout", "verify"]`, `on_failure = ["rollback"]`),
	}
	return options, func() string {
		log, err := os.ReadFile(filepath.Join(dir, "log"))
		require.NoError(t, err)
		return strings.Join(strings.Fields(string(log)), " ")
	}
}

const stoppedInRollout = "Done: 1 migrate. Unknown: 2 rollout. Not run: 3 verify. On failure, not run: 4 rollback."

func TestARunbookOfStepsSaysWhereItStopped(t *testing.T) {
	for name, stop := range map[string]func(*instance){
		"kill -9": func(in *instance) { in.kill(); in.start() },
		"kill":    func(in *instance) { in.cli("runbooks", "kill", "p1") },
	} {
		t.Run(name, func(t *testing.T) {
			options, begun := withDeploy(t, "1m", "echo step two; exec sleep 300")
			in := start(t, options...)
			alice := in.alice.telegram()
			alice.say("/run deploy")
			card := alice.waitForCard()
			alice.press(card, "Approve")
			assert.Contains(t, in.waitForOutput(t).Command, "deploy, step 2")
			const progress = "Done: 1 migrate. Running: 2 rollout. Waiting: 3 verify."
			waitFor(t, "the card to show progress", func() bool { return strings.Contains(alice.reread(card).Text, progress) })
			assert.Contains(t, in.cli("approvals", "show", "p1"), progress)
			assert.Contains(t, in.visitor().get("/proposals/p1").body, progress)

			stop(in)
			waitFor(t, "word of where it stopped", func() bool {
				told := in.alice.toldOf("The outcome of an action is unknown")
				return len(told) > 0 && strings.Contains(told[0].Text, stoppedInRollout)
			})
			assert.NotEmpty(t, in.alice.toldOf("Asking again would repeat the steps that are done."))
			waitFor(t, "the list to be cleared", func() bool { return len(cliJSON[[]runningRow](in, "runbooks", "tail")) == 0 })
			assert.Contains(t, in.cli("output", "p1"), "step one")
			assert.Equal(t, "migrate rollout", begun())
		})
	}
}

func TestAMemberCanKillWhatTheyHaveApproved(t *testing.T) {
	options, begun := withDeploy(t, "1m", "echo step two; exec sleep 300")
	in := newInstance(t, options...)
	in.writeFile("countersign.toml", in.readFile("countersign.toml")+"\n[[rules]]\ntool = \"runbook_deploy\"\napprovers = [\"carol\"]\n")
	in.start()
	in.bob.telegram().say("/run deploy")
	carol := in.carol.telegram()
	carol.press(carol.waitForCard(), "Approve")
	in.waitForOutput(t)
	carol.say("/kill p1")
	in.carol.waitToBeTold("The outcome of p1, which you approved, is unknown")
	assert.Equal(t, "migrate rollout", begun())
}

func TestAStepOfATasksRunbookHasItsOwnTimeLimit(t *testing.T) {
	options, begun := withDeploy(t, "2s", "exec sleep 300")
	in := start(t, options...)
	in.writeFile("tasks/release.md", "---\nrun: deploy\n---\n")
	alice := in.alice.telegram()
	alice.press(alice.waitForCard(), "Approve")
	waitFor(t, "the task to fail", func() bool { return strings.Contains(in.cli("task", "show", "release"), "failed") })
	assert.Contains(t, in.cli("approvals", "show", "p1"), "time limit of 2s. "+strings.TrimSuffix(stoppedInRollout, "."))
	assert.Equal(t, "migrate rollout", begun())
}

func TestAWebhooksFailedDeployIsRolledBackAtOneCard(t *testing.T) {
	options, begun := withDeploy(t, "1m", "exit 3")
	in := start(t, append(options, withWebhook("json", set("run", "deploy")))...)
	in.deliver(`{}`)
	alice := in.alice.telegram()
	card := alice.waitForCard()
	alice.press(card, "Approve")
	waitFor(t, "the card to show the outcome", func() bool {
		return strings.Contains(alice.reread(card).Text, "Failed: 2 rollout. Not run: 3 verify. On failure, done: 4 rollback.")
	})
	assert.Equal(t, "migrate rollout rollback", begun())
}

func TestNoStepStartsDuringAShutdown(t *testing.T) {
	options, begun := withDeploy(t, "1m", "echo step two; sleep 5")
	in := start(t, options...)
	alice := in.alice.telegram()
	alice.say("/run deploy")
	alice.press(alice.waitForCard(), "Approve")
	in.waitForOutput(t)
	in.stop()
	assert.Contains(t, in.cli("approvals", "show", "p1"), "shutting down. Done: 1 migrate, 2 rollout. Not run: 3 verify.")
	assert.Equal(t, "migrate rollout", begun())
}

func TestTheDeployGuideCanBePasted(t *testing.T) {
	guide, err := os.ReadFile("../../../docs/guide/deploy.md")
	require.NoError(t, err)
	in := newInstance(t)
	settings := in.readFile("countersign.toml")
	for _, block := range regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllStringSubmatch(string(guide), -1) {
		if strings.HasPrefix(block[1], "# agents/ops/agent.toml") {
			in.writeFile("agents/ops/agent.toml", block[1])
		} else {
			settings += block[1]
		}
	}
	in.writeFile("countersign.toml", settings)
	assert.Contains(t, in.cli("runbooks", "list"), "migrate version={version} → rollout version={version} → verify")
	assert.Contains(t, in.cli("runbooks", "list", "--json"), `"on_failure"`)
	assert.Contains(t, in.cli("webhooks", "list"), "/webhooks/releases")
	assert.Contains(t, in.cli("agent", "list"), "ops")
}
