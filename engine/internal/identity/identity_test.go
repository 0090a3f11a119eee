package identity_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/engine"
	"countersign/engine/agent"
	"countersign/engine/internal/identity"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
	"countersign/store/vault"
	"countersign/taskboard"
)

// A home has the table notes, as a later package might add it.
type home struct {
	t   *testing.T
	db  *store.DB
	dir string
}

func newHome(t *testing.T, agents ...string) *home {
	h := &home{t: t, dir: t.TempDir(), db: storetest.Open(t, audit.Schema, vault.Schema, people.Schema, approvals.Schema, taskboard.Schema, engine.Schema)}
	h.exec(`CREATE TABLE notes (agent TEXT PRIMARY KEY, text TEXT NOT NULL)`)
	for _, id := range agents {
		h.put(id+"/Identity.md", id)
		h.exec(`INSERT INTO notes VALUES (?1, ?1)`, id)
	}
	return h
}

func (h *home) exec(query string, args ...any) {
	storetest.Write(h.t, h.db, func(tx *store.Tx) error { return tx.Exec(query, args...) })
}

func (h *home) path(name string) string { return filepath.Join(h.dir, name) }

func (h *home) put(name, text string) {
	require.NoError(h.t, os.MkdirAll(filepath.Dir(h.path(name)), 0o700))
	require.NoError(h.t, os.WriteFile(h.path(name), []byte(text), 0o600))
}

func (h *home) move(from, to string) { require.NoError(h.t, os.Rename(h.path(from), h.path(to))) }
func (h *home) remove(name string)   { require.NoError(h.t, os.RemoveAll(h.path(name))) }
func (h *home) copy(from, to string) {
	require.NoError(h.t, os.CopyFS(h.path(to), os.DirFS(h.path(from))))
}

var errKilled = errors.New("killed before the commit")

func (h *home) followThen(end error) {
	err := h.db.Write(h.t.Context(), func(tx *store.Tx) error {
		plan, err := identity.Compare(tx, h.dir)
		require.NoError(h.t, err)
		require.NoError(h.t, plan.Rename(tx, func(*store.Tx, string, string) error { return nil }))
		_, err = plan.Record(tx)
		require.NoError(h.t, err)
		return end
	})
	require.ErrorIs(h.t, err, end)
}

// follow also holds that a second look finds nothing more to do.
func (h *home) follow() {
	h.followThen(nil)
	plan, err := identity.Compare(h.db, h.dir)
	require.NoError(h.t, err)
	require.True(h.t, plan.Empty(), "still to do: %v", plan.Moves)
}

func (h *home) notes() map[string]string {
	notes, err := store.One(h.db, func(m *map[string]string) []any { return []any{store.JSON(m)} },
		`SELECT json_group_object(agent, text) FROM notes`)
	require.NoError(h.t, err)
	return notes
}

func (h *home) mark(id, path string) {
	h.put(id+"/workspace/"+path, "from a page")
	storetest.Write(h.t, h.db, func(tx *store.Tx) error { return taint.File(id, path).Mark(tx, "a page") })
}

func (h *home) isMarked(id, path string) bool {
	source, err := taint.File(id, path).Source(h.db)
	require.NoError(h.t, err)
	return source != ""
}

func (h *home) needBirthTimes() {
	if folder, _ := agent.ReadFolder(h.dir); folder.Inode == "" {
		require.Empty(h.t, os.Getenv("CI"), "the temporary folder's file system has no times of birth")
		h.t.Skip("the temporary folder's file system has no times of birth")
	}
}

func TestAHomeWithoutIdentitiesKeepsEverythingAndSetsLeftoversAside(t *testing.T) {
	h := newHome(t, "ops", "qa")
	h.remove("qa")
	h.follow()
	h.put("qa/Identity.md", "")
	h.follow()
	assert.Equal(t, map[string]string{"ops": "ops", "qa.old1": "qa"}, h.notes())
}

func TestAgentsAreKnownAfterARestoreOrAFreshClone(t *testing.T) {
	h := newHome(t, "ops", "qa")
	h.follow()
	clone := t.TempDir()
	require.NoError(t, os.CopyFS(clone, os.DirFS(h.dir)))
	h.dir = clone
	h.move("qa", "quality")
	h.follow()
	assert.Equal(t, map[string]string{"ops": "ops", "quality": "qa"}, h.notes())
}

func TestAnAgentWhoseKeyFileIsDeletedOrOverwrittenStaysWhatItWas(t *testing.T) {
	h := newHome(t, "ops", "qa", "web")
	h.needBirthTimes()
	h.follow()
	h.mark("ops", "notes.md")
	ops, err := agent.ReadFolder(h.path("ops"))
	require.NoError(t, err)

	require.NoError(t, ops.Write(h.path("qa"))) // cp -r ops/. qa
	h.remove("web/" + agent.KeyFile)            // rsync --delete
	h.follow()
	assert.Equal(t, map[string]string{"ops": "ops", "qa": "qa", "web": "web"}, h.notes())
	assert.True(t, h.isMarked("qa", "notes.md"))
	assert.FileExists(t, h.path("web/"+agent.KeyFile))
}

func TestFilesThatComeWithoutAKeyKeepTheirMarks(t *testing.T) {
	h := newHome(t, "ops")
	h.follow()
	h.mark("ops", "notes.md")
	h.copy("ops/workspace", "copy/workspace")
	h.put("other/workspace/own.md", "")
	h.follow()
	assert.True(t, h.isMarked("copy", "notes.md"))
	assert.False(t, h.isMarked("other", "notes.md"))
}

func TestAReadOnlyFolderIsFollowedAndCanBeDeployedAfresh(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root can write to any folder")
	}
	h := newHome(t, "ops")
	h.needBirthTimes()
	lock := func(id string) {
		require.NoError(t, os.Chmod(h.path(id), 0o500))
		t.Cleanup(func() { _ = os.Chmod(h.path(id), 0o700) }) // it may have moved
	}
	lock("ops")
	h.follow()
	h.move("ops", "operations")
	h.follow()
	assert.Equal(t, map[string]string{"operations": "ops"}, h.notes())

	require.NoError(t, os.Chmod(h.path("operations"), 0o700))
	h.remove("operations")
	h.put("operations/Identity.md", "the next release")
	lock("operations")
	h.follow()
	assert.Equal(t, map[string]string{"operations": "ops"}, h.notes())
}

func TestTwoLinksToOneFolderStayTwoAgents(t *testing.T) {
	h := newHome(t, "blue")
	require.NoError(t, os.Symlink("blue", h.path("green")))
	h.follow()
	h.exec(`INSERT INTO notes VALUES ('green', 'green')`)
	h.move("green", "teal")
	h.follow()
	assert.Equal(t, map[string]string{"blue": "blue", "teal": "green"}, h.notes())
}

func TestASecretThatWasBoundAheadGoesToTheNewAgent(t *testing.T) {
	h := newHome(t, "qa")
	h.exec(`INSERT INTO secrets (name, sealed, agents, hosts, updated_at) VALUES ('first', x'', '["qa","later"]', '[]', 0)`)
	h.follow()
	h.remove("qa")
	h.follow()
	h.exec(`INSERT INTO secrets (name, sealed, agents, hosts, updated_at) VALUES ('second', x'', '["qa"]', '[]', 0)`)
	h.put("qa/Identity.md", "")
	h.put("later/Identity.md", "")
	h.follow()
	bound, err := store.Values[string](h.db, `SELECT agents FROM secrets ORDER BY name`)
	require.NoError(t, err)
	assert.Equal(t, []string{`["qa.old1","later"]`, `["qa"]`}, bound)
}

func TestNothingIsFollowedWhileAFolderHasANameThatNoAgentCanHave(t *testing.T) {
	h := newHome(t, "ops")
	h.follow()
	h.move("ops", "ops team")
	_, err := identity.Compare(h.db, h.dir)
	assert.ErrorIs(t, err, identity.ErrFolders)
}

func TestWhatIsStoredStaysWithItsFolderThroughAnyChangesAndKills(t *testing.T) {
	// Hidden names stand for places outside the agents' folder.
	names := []string{"a", "b", "c", "d", "e", ".away", ".afar"}
	for seed := range uint64(8) {
		random, h := rand.New(rand.NewPCG(seed, 0)), newHome(t, "a", "b")
		h.needBirthTimes()
		h.follow()
		h.mark("a", "notes.md")
		// Each folder's note, which is empty until a look has seen it.
		notes, marked, written := map[string]string{"a": "a", "b": "b"}, map[string]bool{"a": true}, 2
		for step := range 40 {
			from, to := names[random.IntN(len(names))], names[random.IntN(len(names))]
			_, there := notes[from]
			_, taken := notes[to]
			switch kind := random.IntN(5); {
			case !there && from[0] != '.':
				h.put(from+"/Identity.md", "")
				notes[from], marked[from] = "", false
			case there && kind == 0:
				h.remove(from)
				delete(notes, from)
			case there && !taken && kind == 1 && notes[from] != "" && from[0] != '.' && to[0] != '.':
				// Looked at next, as a copy whose original is gone by then is that agent.
				h.copy(from, to)
				notes[to], marked[to] = "", marked[from]
			case there && !taken:
				h.move(from, to)
				notes[to], marked[to] = notes[from], marked[from]
				if delete(notes, from); random.IntN(2) == 0 {
					continue
				}
			}
			if random.IntN(3) == 0 {
				h.followThen(errKilled)
			}
			h.follow()
			stored := h.notes()
			require.Len(t, stored, written, "seed %d, step %d: nothing is destroyed", seed, step)
			for id, note := range notes {
				if id[0] == '.' {
					continue
				}
				require.Equal(t, note, stored[id], "seed %d, step %d: %s", seed, step, id)
				require.Equal(t, marked[id], h.isMarked(id, "notes.md"), "seed %d, step %d: %s", seed, step, id)
				if note == "" {
					notes[id], written = fmt.Sprint(id, step), written+1
					h.exec(`INSERT INTO notes VALUES (?, ?)`, id, notes[id])
				}
			}
		}
	}
}

func TestACopyThatIsDeployedWithTheOriginalsKeyStaysItself(t *testing.T) {
	h := newHome(t, "qa")
	h.follow()
	key, err := os.ReadFile(h.path("qa/.id"))
	require.NoError(t, err)
	deployCopy := func() {
		h.remove("intern")
		h.put("intern/.id", string(key))
		h.follow()
	}
	deployCopy()
	h.exec(`INSERT INTO notes VALUES ('intern', 'intern')`)
	deployCopy()
	assert.Equal(t, map[string]string{"qa": "qa", "intern": "intern"}, h.notes())
	h.remove("qa")
	deployCopy()
	assert.Equal(t, map[string]string{"qa.old1": "qa", "intern": "intern"}, h.notes())
}
