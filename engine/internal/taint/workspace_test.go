package taint_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/agent"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

// nested returns n agents, whose workspaces all lie in that of the first.
func nested(t *testing.T, n int) *agent.Registry {
	registry := &agent.Registry{Dir: filepath.Join(t.TempDir(), "agents")}
	for i := range n {
		a := &agent.Agent{ID: fmt.Sprint("a", i), Dir: filepath.Join(registry.Dir, fmt.Sprint("a", i))}
		registry.Agents = append(registry.Agents, a)
		inner := filepath.Join(registry.Agents[0].Workspace(), a.ID)
		require.NoError(t, os.MkdirAll(inner, 0o700))
		require.NoError(t, os.MkdirAll(a.Dir, 0o700))
		if i > 0 {
			require.NoError(t, os.Symlink(inner, a.Workspace()))
		}
	}
	return registry
}

func sourceAt(t *testing.T, db *store.DB, registry *agent.Registry, id, path string) string {
	w := taint.WorkspaceOf(registry, registry.Get(id))
	require.NoError(t, w.FollowMoves(t.Context(), db, path))
	source, err := w.Source(db, path)
	require.NoError(t, err)
	return source
}

func TestTheCostOfNestedWorkspacesGrowsWithTheirNumber(t *testing.T) {
	db := storetest.Open(t, audit.Schema, taint.Schema)
	cost := func(agents int) float64 {
		registry := nested(t, agents)
		return testing.AllocsPerRun(1, func() {
			storetest.Write(t, db, func(tx *store.Tx) error { return taint.EndAllCode(tx, registry) })
			assert.Empty(t, sourceAt(t, db, registry, "a0", taint.Everything))
		})
	}
	assert.Less(t, cost(300), 12*cost(30))
}

func TestCodeInAnInnerWorkspaceCountsForWhoeverReadsThere(t *testing.T) {
	db, registry := storetest.Open(t, audit.Schema, taint.Schema), nested(t, 3)
	storetest.Write(t, db, func(tx *store.Tx) error {
		_, err := taint.WorkspaceOf(registry, registry.Get("a1")).BeginCode(tx, "")
		return err
	})
	assert.Empty(t, sourceAt(t, db, registry, "a0", "a1/copy"))
	storetest.Write(t, db, func(tx *store.Tx) error { return taint.File("a0", "a1/in").Mark(tx, "a page") })
	assert.Equal(t, "a page", sourceAt(t, db, registry, "a0", "a1/copy"))
	assert.Empty(t, sourceAt(t, db, registry, "a0", "a2/copy"))
	assert.Empty(t, sourceAt(t, db, registry, "a2", taint.Everything))
}

func TestAWorkspaceThatIsMarkedAsAWholeStaysSoWhenItIsMoved(t *testing.T) {
	db, registry := storetest.Open(t, audit.Schema, taint.Schema), nested(t, 3)
	storetest.Write(t, db, func(tx *store.Tx) error {
		require.NoError(t, taint.File("a1", taint.Everything).Mark(tx, "a page"))
		return taint.EndAllCode(tx, registry)
	})
	outer := registry.Get("a0").Workspace()
	require.NoError(t, os.Rename(outer+"/a1", outer+"/a2/archive"))
	assert.Empty(t, sourceAt(t, db, registry, "a2", "own"))
	assert.Equal(t, "a page", sourceAt(t, db, registry, "a2", "archive/deep/file"))
}

func TestAServersFolderIsMarkedInEveryWorkspaceThatItMeets(t *testing.T) {
	db, registry := storetest.Open(t, audit.Schema, taint.Schema), nested(t, 3)
	home, inner := filepath.Dir(registry.Dir), registry.Get("a1").Workspace()
	storetest.Write(t, db, func(tx *store.Tx) error { return taint.OpenFolder(tx, home, inner, "a server") })
	assert.Empty(t, sourceAt(t, db, registry, "a0", taint.Everything), "while it is empty")
	require.NoError(t, os.WriteFile(inner+"/note", nil, 0o600))
	for id, path := range map[string]string{"a0": taint.Everything, "a1": "note"} {
		assert.Equal(t, "a server", sourceAt(t, db, registry, id, path))
	}
	assert.Empty(t, sourceAt(t, db, registry, "a2", taint.Everything))

	linkSource := func() string {
		source, err := taint.WorkspaceOf(registry, registry.Get("a0")).Source(db, taint.Symlinks)
		require.NoError(t, err)
		return source
	}
	assert.Empty(t, linkSource())
	require.NoError(t, os.Symlink("../obey me", inner+"/link"))
	assert.Equal(t, "a server", linkSource())
}
