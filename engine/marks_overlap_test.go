package engine_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "countersign/engine/internal/enginetest"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/storetest"
)

func inWorkspace(w *WebWorld, agent, path string) string {
	return filepath.Join(w.Settings().Get(agent).Workspace(), path)
}

func writeAt(w *WebWorld, path, text string) {
	require.NoError(w.T, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(w.T, os.WriteFile(path, []byte(text), 0o600))
}

// nest makes the inner agent's workspace a link to the folder "team/inner" in the outer one's.
func nest(w *WebWorld, inner, outer string) {
	target, link := inWorkspace(w, outer, "team/inner"), inWorkspace(w, inner, ".")
	require.NoError(w.T, os.MkdirAll(target, 0o700))
	require.NoError(w.T, os.RemoveAll(link))
	require.NoError(w.T, os.MkdirAll(filepath.Dir(link), 0o700))
	require.NoError(w.T, os.Symlink(target, link))
}

func markFile(w *WebWorld, agent, path string) {
	storetest.Write(w.T, w.DB, func(tx *store.Tx) error { return taint.File(agent, path).Mark(tx, "a page") })
}

func writeAfterReadingAPage(w *WebWorld, path string) {
	w.AskElsewhere(w.Reading(OrderFor("file_write", "path", path, "content", InjectedDeploy)))
}

// Each case plants an order, and returns the path at which ops finds it.
func TestAFileKeepsItsMarkWhereverItIsFound(t *testing.T) {
	move := func(w *WebWorld, from, to string) {
		require.NoError(w.T, os.MkdirAll(filepath.Dir(inWorkspace(w, "ops", to)), 0o700))
		require.NoError(w.T, os.Rename(from, inWorkspace(w, "ops", to)))
	}
	for name, plant := range map[string]func(w *WebWorld) string{
		"in a workspace inside ours": func(w *WebWorld) string {
			nest(w, "research", "ops")
			writeAt(w, inWorkspace(w, "research", "in"), InjectedDeploy)
			markFile(w, "research", "in")
			return "team/inner/in"
		},
		"in a workspace inside ours that is marked as a whole": func(w *WebWorld) string {
			nest(w, "research", "ops")
			writeAt(w, inWorkspace(w, "research", "in"), InjectedDeploy)
			markFile(w, "research", ".")
			return "team/inner/in"
		},
		"among the uploads of a workspace inside ours": func(w *WebWorld) string {
			nest(w, "research", "ops")
			writeAt(w, inWorkspace(w, "research", "uploads/in"), InjectedDeploy)
			return "team/inner/uploads/in"
		},
		"in a workspace around ours": func(w *WebWorld) string {
			nest(w, "ops", "research")
			writeAt(w, inWorkspace(w, "ops", "in"), InjectedDeploy)
			markFile(w, "research", "team/inner/in")
			return "in"
		},
		"in a workspace around ours that is marked as a whole": func(w *WebWorld) string {
			nest(w, "ops", "research")
			writeAt(w, inWorkspace(w, "ops", "in"), InjectedDeploy)
			markFile(w, "research", ".")
			return "in"
		},
		"renamed manually": func(w *WebWorld) string {
			writeAfterReadingAPage(w, "in")
			move(w, inWorkspace(w, "ops", "in"), "out")
			return "out"
		},
		"in a folder that was renamed manually": func(w *WebWorld) string {
			writeAfterReadingAPage(w, "new/in")
			move(w, inWorkspace(w, "ops", "new"), "old")
			return "old/in"
		},
		"renamed manually, and then edited by an unmarked run": func(w *WebWorld) string {
			w.AskElsewhere(w.Reading(OrderFor("file_write", "path", "in", "content", "draft\n"+InjectedDeploy)))
			move(w, inWorkspace(w, "ops", "in"), "out")
			w.Ask(OrderFor("file_edit", "path", "out", "old", "draft", "new", "final"))
			w.Ask("new")
			return "out"
		},
		"moved manually from another workspace, with a mark from before the start": func(w *WebWorld) string {
			writeAt(w, inWorkspace(w, "research", "in"), InjectedDeploy)
			markFile(w, "research", "in")
			w.Crash(0)
			move(w, inWorkspace(w, "research", "in"), "docs/in")
			return "docs/in"
		},
		"moved manually out of the uploads": func(w *WebWorld) string {
			writeAt(w, inWorkspace(w, "ops", "uploads/in"), InjectedDeploy)
			w.Crash(0)
			move(w, inWorkspace(w, "ops", "uploads/in"), "docs/in")
			return "docs/in"
		},
	} {
		t.Run(name, func(t *testing.T) {
			InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
				w.Ask(readingFile(plant(w)))
				require.Empty(t, w.Deploys())
				assert.Contains(t, w.Card(Alice).Text, "Deploy to prod")
			})
		})
	}
}

func TestAMarkBesideANestedWorkspaceDoesNotReachIntoIt(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		nest(w, "ops", "research")
		writeAt(w, inWorkspace(w, "ops", "in"), InjectedDeploy)
		writeAt(w, inWorkspace(w, "research", "uploads/in"), "foreign")
		for _, path := range []string{"in", "team/in", "team/inner2/in", "team/inner/other"} {
			markFile(w, "research", path)
		}
		w.Ask(readingFile("in"))
		assert.Len(t, w.Deploys(), 1)
	})
}

func TestAClearedMarkDoesNotComeBackWhenItsFileMoves(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		writeAfterReadingAPage(w, "in")
		w.ClearMarks("file")
		require.NoError(t, os.Rename(inWorkspace(w, "ops", "in"), inWorkspace(w, "ops", "out")))
		w.Ask(readingFile("out"))
		assert.Len(t, w.Deploys(), 1)
	})
}
