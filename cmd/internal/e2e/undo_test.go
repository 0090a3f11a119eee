package e2e

import (
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRunsUndoOnTheHost(t *testing.T) {
	const contracts = "agents/ops/workspace/contracts.md"
	in := start(t, withAgent("ops", `tools = ["files"]`))
	in.writeFile(contracts, "signed")
	in.order("file_write", map[string]string{"path": "contracts.md", "content": "void"})
	in.carol.telegram().waitForText("Wrote contracts.md")
	in.settle()

	shown := regexp.MustCompile(`File: +changed contracts.md \(earlier content: (.*)\)`).FindStringSubmatch(in.cli("runs", "show", "r1"))
	require.NotNil(t, shown)
	earlier, err := os.ReadFile(shown[1])
	require.NoError(t, err)
	assert.Equal(t, "signed", string(earlier))

	in.writeFile(contracts, "edited by hand")
	assert.Contains(t, in.cliError("runs", "undo", "r1"), "contracts.md has changed since r1")
	assert.Contains(t, in.cliError("runs", "undo", "r9"), "`countersign runs list` shows the ids")
	in.writeFile(contracts, "void")
	assert.Contains(t, in.cli("runs", "undo", "r1"), "Put back: contracts.md")
	assert.Equal(t, "signed", in.readFile(contracts))

	in.stop()
	in.cli("runs", "undo", "u2")
	assert.Equal(t, "void", in.readFile(contracts))
	assert.Regexp(t, `Undo: +u3 of u2, done, by the operator`, in.cli("runs", "show", "r1"))
	in.start()
}

func TestUndoOfACommandSurvivesKills(t *testing.T) {
	const files = 300
	in := startWithShell(t, "[policy]", `shell = "auto"`)
	name := func(i int) string { return fmt.Sprintf("agents/ops/workspace/data/%03d", i) }
	for i := range files {
		in.writeFile(name(i), fmt.Sprint("row ", i))
	}
	exists := func(name string) func() bool {
		return func() bool {
			_, err := os.Stat(in.path(name))
			return err == nil
		}
	}
	in.order("shell", map[string]string{"command": "rm -r data; touch removed; sleep 60"})
	require.Eventually(t, exists("agents/ops/workspace/removed"), patience, time.Millisecond)
	in.crash()
	in.settle()

	in.carol.telegram().say("/undo r1")
	require.Eventually(t, exists(name(0)), patience, time.Millisecond)
	in.crash()
	in.carol.telegram().waitForText("Took back the file changes of r1")
	for i := range files {
		require.Equal(t, fmt.Sprint("row ", i), in.readFile(name(i)))
	}
	assert.NoFileExists(t, in.path("agents/ops/workspace/removed"))
	assert.Len(t, in.audited("undo.done"), 1)
}
