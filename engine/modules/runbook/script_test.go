package runbook

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAScriptIsFoundBehindAnyShellOptions(t *testing.T) {
	problem := func(command ...string) string {
		return Runbook{Command: append([]string{"bash"}, command...), Params: map[string]Param{"x": {Pattern: ".+"}}}.commandProblem()
	}
	for _, options := range [][]string{{"-Eeuc"}, {"-ceo", "pipefail"}, {"-c", "-o", "pipefail"}, {"-c", "+e"}, {"-o", "pipefail", "-c"}} {
		assert.Contains(t, problem(append(options, "echo {x}")...), "inside a shell's script", options)
		assert.Empty(t, problem(append(options, `echo "$1"`, "bash", "{x}")...), options)
	}
}
