package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheQuestionOfAKilledScriptIsWithdrawn(t *testing.T) {
	in := start(t)
	killed := in.ask()
	card := in.waitForCards()[0]
	waiting := in.ask()
	killed.kill()
	waitFor(t, "the question to be withdrawn", func() bool { return in.proposal("p1").State == "withdrawn" })
	in.settle()
	assert.Contains(t, in.alice.telegram().reread(card).Text, "the script stopped waiting")

	in.cli("approvals", "approve", "p2")
	assert.Zero(t, waiting.exitCode())
	waitFor(t, "the locks to be removed", func() bool {
		locks, err := filepath.Glob(in.path(".ask-*"))
		require.NoError(t, err)
		return len(locks) == 0
	})
}

func TestRevokingATokenWithdrawsItsQuestionsAndNamesItsTasks(t *testing.T) {
	in := start(t)
	in.cli("pause")
	ci, other := in.program("ci"), in.program("other")
	ci.api(201, "POST", "/asks", deployQuestion)
	other.api(201, "POST", "/asks", deployQuestion)
	ci.api(201, "POST", "/tasks", `{"text": "check the build"}`)
	assert.Regexp(t, `withdrawn: p1\..*go on: t1\.`, in.cli("token", "revoke", "ci"))
	assert.Equal(t, []string{"withdrawn", "pending"}, []string{in.proposal("p1").State, in.proposal("p2").State})
}
