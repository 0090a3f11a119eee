package audited_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/internal/audited"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

var (
	errCut = errors.New("cut off")
	alice  = audit.Person("alice", "cli", "cli")
)

type home struct {
	*testing.T
	db  *store.DB
	dir string
}

func newHome(t *testing.T) home { return home{t, storetest.Open(t, audit.Schema), t.TempDir()} }

func (h home) editing(text string) audited.Change {
	path := filepath.Join(h.dir, "Soul.md")
	return audited.Change{
		AgentsDir: h.dir, Paths: []string{path}, Write: func() error { return store.WriteFile(path, []byte(text)) },
		Action: "agent.edited", Subject: "ops", Detail: audit.Detail{"version": 1},
	}
}

// cut leaves what a kill before the commit would.
func (h home) cut(c audited.Change) {
	require.ErrorIs(h, h.db.Write(h.Context(), func(tx *store.Tx) error { return errors.Join(c.Make(tx, alice), errCut) }), errCut)
}

func (h home) settle() {
	storetest.Write(h.T, h.db, func(tx *store.Tx) error { return audited.Settle(tx, h.dir) })
}

func (h home) notes() []string {
	paths, err := filepath.Glob(filepath.Join(h.dir, ".change-*"))
	require.NoError(h, err)
	return paths
}

func (h home) rows() []audit.Entry {
	rows, err := audit.After(h.db, 0, 10)
	require.NoError(h, err)
	return rows
}

func TestAChangeThatWasCutOffGetsItsRowOnce(t *testing.T) {
	h := newHome(t)
	h.cut(h.editing("new"))
	require.Empty(t, h.rows())
	note := h.notes()[0]
	text, err := os.ReadFile(note)
	require.NoError(t, err)

	h.settle()
	require.NoError(t, os.WriteFile(note, text, 0o600)) // as after a kill just behind the commit
	h.settle()
	require.Len(t, h.rows(), 1)
	assert.Equal(t, alice, h.rows()[0].Actor)
	assert.Contains(t, string(h.rows()[0].Detail), `"recovered":true,"version":1`)
	assert.Empty(t, h.notes())
}

func TestTheNextChangeSettlesTheOneBefore(t *testing.T) {
	h := newHome(t)
	require.NoError(t, h.editing("old").Commit(t.Context(), h.db, alice))
	h.cut(h.editing("new"))
	require.NoError(t, h.editing("old").Commit(t.Context(), h.db, alice))
	require.Len(t, h.rows(), 3)
	assert.NotContains(t, string(h.rows()[2].Detail), "recovered")
	assert.Empty(t, h.notes())
}

func TestAChangeThatWasNotMadeGetsNoRow(t *testing.T) {
	h := newHome(t)
	c := h.editing("new")
	c.Write = func() error { return errCut }
	require.Equal(t, errCut, c.Commit(t.Context(), h.db, alice))
	assert.Empty(t, h.notes())

	c.Write = func() error { return nil }
	h.cut(c)
	h.settle()
	assert.Empty(t, h.rows())
	assert.Empty(t, h.notes())
}

func TestAChangeThatFailsHalfWayIsUnknownAndRecorded(t *testing.T) {
	h := newHome(t)
	c := h.editing("new")
	write := c.Write
	c.Write = func() error { return errors.Join(write(), errCut) }
	require.ErrorIs(t, c.Commit(t.Context(), h.db, alice), tool.ErrUnknown)
	assert.Len(t, h.rows(), 1)
}

func TestADamagedNoteHoldsNothingUp(t *testing.T) {
	h := newHome(t)
	require.NoError(t, os.WriteFile(filepath.Join(h.dir, ".change-x"), []byte("{}"), 0o600))
	require.NoError(t, h.editing("new").Commit(t.Context(), h.db, alice))
	assert.Len(t, h.rows(), 1)
}
