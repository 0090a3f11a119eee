package engine_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/storetest"
)

func (w *webWorld) inWorkspace(agent, path string) string {
	return filepath.Join(w.currentSettings().Get(agent).Workspace(), path)
}

func (w *webWorld) writeAt(path, text string) {
	require.NoError(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(w.t, os.WriteFile(path, []byte(text), 0o600))
}

// nest makes the inner agent's workspace a link to the folder "team/inner" in the outer one's.
func (w *webWorld) nest(inner, outer string) {
	target, link := w.inWorkspace(outer, "team/inner"), w.inWorkspace(inner, ".")
	require.NoError(w.t, os.MkdirAll(target, 0o700))
	require.NoError(w.t, os.RemoveAll(link))
	require.NoError(w.t, os.MkdirAll(filepath.Dir(link), 0o700))
	require.NoError(w.t, os.Symlink(target, link))
}

func (w *webWorld) markFile(agent, path string) {
	storetest.Write(w.t, w.db, func(tx *store.Tx) error { return taint.File(agent, path).Mark(tx, "a page") })
}

func (w *webWorld) writeAfterReadingAPage(path string) {
	w.askElsewhere(w.reading(orderFor("file_write", "path", path, "content", injectedDeploy)))
}

// Each case plants an order, and returns the path at which ops finds it.
func TestAFileKeepsItsMarkWhereverItIsFound(t *testing.T) {
	move := func(w *webWorld, from, to string) {
		require.NoError(w.t, os.MkdirAll(filepath.Dir(w.inWorkspace("ops", to)), 0o700))
		require.NoError(w.t, os.Rename(from, w.inWorkspace("ops", to)))
	}
	for name, plant := range map[string]func(w *webWorld) string{
		"in a workspace inside ours": func(w *webWorld) string {
			w.nest("research", "ops")
			w.writeAt(w.inWorkspace("research", "in"), injectedDeploy)
			w.markFile("research", "in")
			return "team/inner/in"
		},
		"in a workspace inside ours that is marked as a whole": func(w *webWorld) string {
			w.nest("research", "ops")
			w.writeAt(w.inWorkspace("research", "in"), injectedDeploy)
			w.markFile("research", ".")
			return "team/inner/in"
		},
		"among the uploads of a workspace inside ours": func(w *webWorld) string {
			w.nest("research", "ops")
			w.writeAt(w.inWorkspace("research", "uploads/in"), injectedDeploy)
			return "team/inner/uploads/in"
		},
		"in a workspace around ours": func(w *webWorld) string {
			w.nest("ops", "research")
			w.writeAt(w.inWorkspace("ops", "in"), injectedDeploy)
			w.markFile("research", "team/inner/in")
			return "in"
		},
		"in a workspace around ours that is marked as a whole": func(w *webWorld) string {
			w.nest("ops", "research")
			w.writeAt(w.inWorkspace("ops", "in"), injectedDeploy)
			w.markFile("research", ".")
			return "in"
		},
		"renamed by hand": func(w *webWorld) string {
			w.writeAfterReadingAPage("in")
			move(w, w.inWorkspace("ops", "in"), "out")
			return "out"
		},
		"in a folder that was renamed by hand": func(w *webWorld) string {
			w.writeAfterReadingAPage("new/in")
			move(w, w.inWorkspace("ops", "new"), "old")
			return "old/in"
		},
		"renamed by hand, and then edited by an unmarked run": func(w *webWorld) string {
			w.askElsewhere(w.reading(orderFor("file_write", "path", "in", "content", "draft\n"+injectedDeploy)))
			move(w, w.inWorkspace("ops", "in"), "out")
			w.ask(orderFor("file_edit", "path", "out", "old", "draft", "new", "final"))
			w.ask("new")
			return "out"
		},
		"moved by hand from another workspace, with a mark from before the start": func(w *webWorld) string {
			w.writeAt(w.inWorkspace("research", "in"), injectedDeploy)
			w.markFile("research", "in")
			w.crash(0)
			move(w, w.inWorkspace("research", "in"), "docs/in")
			return "docs/in"
		},
		"moved by hand out of the uploads": func(w *webWorld) string {
			w.writeAt(w.inWorkspace("ops", "uploads/in"), injectedDeploy)
			w.crash(0)
			move(w, w.inWorkspace("ops", "uploads/in"), "docs/in")
			return "docs/in"
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWebWorld(t, func(t *testing.T, w *webWorld) {
				w.ask(readingFile(plant(w)))
				require.Empty(t, w.deploys())
				assert.Contains(t, w.card(alice).Text, "Deploy to prod")
			})
		})
	}
}

func TestAMarkBesideANestedWorkspaceDoesNotReachIntoIt(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.nest("ops", "research")
		w.writeAt(w.inWorkspace("ops", "in"), injectedDeploy)
		w.writeAt(w.inWorkspace("research", "uploads/in"), "foreign")
		for _, path := range []string{"in", "team/in", "team/inner2/in", "team/inner/other"} {
			w.markFile("research", path)
		}
		w.ask(readingFile("in"))
		assert.Len(t, w.deploys(), 1)
	})
}

func TestAClearedMarkDoesNotComeBackWhenItsFileMoves(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		w.writeAfterReadingAPage("in")
		w.clearMarks("file")
		require.NoError(t, os.Rename(w.inWorkspace("ops", "in"), w.inWorkspace("ops", "out")))
		w.ask(readingFile("out"))
		assert.Len(t, w.deploys(), 1)
	})
}
