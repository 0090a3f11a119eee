package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAScriptThatChangesAfterItsCommandHasStartedRunsAsShown(t *testing.T) {
	in := startWithShell(t)
	alice, carol := in.alice.telegram(), in.carol.telegram()
	const dir = "agents/ops/workspace/"
	in.writeFile(dir+"build.sh", "echo shown >ran\n")
	in.order("shell", map[string]string{"command": "echo >up; until test -e go.txt; do sleep 0.05; done; sh build.sh; echo $((6*7)) ended"})
	alice.press(alice.waitForCard(), "Approve")
	waitFor(t, "the command to start", func() bool {
		_, err := os.Stat(in.path(dir + "up"))
		return err == nil
	})
	assert.NoError(t, os.WriteFile(in.path(dir+"build.sh"), []byte("echo changed >ran\n"), 0o600))
	in.writeFile(dir+"go.txt", "")
	carol.waitForText("42 ended")
	assert.Equal(t, "shown\n", in.readFile(dir+"ran"))
}
