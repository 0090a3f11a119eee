package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestACommandThatRunsThroughARenameMarksItsFilesAndCanBeUndone(t *testing.T) {
	for name, swap := range map[string]bool{"to a new name": false, "in a swap": true} {
		t.Run(name, func(t *testing.T) {
			in := startWithShell(t)
			in.model.Respond(callsOnOrder)
			in.reloads(func() { in.configure(in.withWorker("blue"), in.withWorker("other")) })
			in.writeFile("agents/other/workspace/own.md", "")
			in.cli("task", "add", "blue", callTo("web_fetch", "url", in.target.URL+"/page")+
				callTo("shell", "command", "touch started; until [ -e go ]; do sleep 0.1; done; echo from a page | tee notes.md"))
			waitFor(t, "the card", func() bool { return len(in.pendingProposals()) == 1 })
			in.cli("approvals", "approve", "p1")
			waitFor(t, "the command", func() bool {
				_, err := os.Stat(in.path("agents/blue/workspace/started"))
				return err == nil
			})
			in.moveAgent("blue", "green")
			if swap {
				in.moveAgent("other", "blue")
			}
			in.writeFile("agents/green/workspace/go", "")

			waitFor(t, "the task", func() bool { return in.task("t1").Status == "done" })
			assert.Len(t, in.status().Agents, 3, "no folder comes back under the old name")
			assert.Equal(t, "green", in.proposal("p1").Agent)
			assert.True(t, in.readsAsForeign("green", "notes.md"))
			in.cli("runs", "undo", "r1")
			assert.NoFileExists(t, in.path("agents/green/workspace/notes.md"))
		})
	}
}
