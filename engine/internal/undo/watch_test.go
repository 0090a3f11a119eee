package undo

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/tool"
)

type markMap map[string]string

func (m markMap) Source(path string) (string, error) {
	for name, source := range m {
		if path == "." || name == "." || strings.HasPrefix(name+"/", path+"/") {
			return source, nil
		}
	}
	return "", nil
}

func (m markMap) Set(sources map[string]string) error {
	maps.Copy(m, sources)
	return nil
}

func (markMap) Written([]string) error { return nil }

func (m markMap) Drop(paths []string) error {
	for _, path := range paths {
		delete(m, path)
	}
	return nil
}

// A desk is an agent's folders, and one run's work in them.
type desk struct {
	*testing.T
	Work
}

func newDesk(t *testing.T) desk {
	home := t.TempDir()
	d := desk{t, Work{Workspace: home + "/workspace", Trash: home + "/trash", Key: "r1-1", Marks: markMap{}}}
	require.NoError(t, os.Mkdir(d.Workspace, 0o700))
	usual := limits
	t.Cleanup(func() { limits = usual })
	return d
}

func (d desk) at(name string) string { return filepath.Join(d.Workspace, name) }

func (d desk) put(name, content string) {
	require.NoError(d, os.MkdirAll(filepath.Dir(d.at(name)), 0o700))
	require.NoError(d, os.WriteFile(d.at(name), []byte(content), 0o600))
}

// command runs f as a command of the run, and returns the note for its result.
func (d desk) command(f func()) string {
	watch, err := d.begin(d.Context())
	require.NoError(d, err)
	f()
	return watch.End()
}

// kept returns the earlier content of each path that the run has changed.
func (d desk) kept() map[string]string {
	records, err := readRecords(filepath.Join(versionsIn(d.Trash), "logs", d.Key))
	require.NoError(d, err)
	kept := map[string]string{}
	for _, r := range records {
		if r.Path != "" {
			content, _ := os.ReadFile(filepath.Join(versionsIn(d.Trash), "objects", r.Before.Hash))
			kept[string(r.Path)] = string(content)
		}
	}
	return kept
}

func TestWhatACommandChangesIsKept(t *testing.T) {
	d := newDesk(t)
	d.put("same", "same")
	d.put("changed", "old")
	d.put("dir/caf\xe9", "gone")
	note := d.command(func() {
		d.put("changed", "new")
		d.put("made", "made")
		require.NoError(t, os.RemoveAll(d.at("dir")))
	})
	assert.Empty(t, note)
	assert.Equal(t, map[string]string{"changed": "old", "made": "", "dir": "", "dir/caf\xe9": "gone"}, d.kept())
}

func TestWhatCannotBeKeptIsSaidBeforeAndAfter(t *testing.T) {
	d := newDesk(t)
	limits.file, limits.entries = 5, 4
	d.put("small", "12345")
	d.put("large", "123456")
	d.put("deep/a", "a")
	d.put("deep/b", "b")
	notes, err := Notes(t.Context(), tool.Call{Workspace: d.Workspace, Trash: d.Trash})
	require.NoError(t, err)
	require.Len(t, notes, 2)
	assert.Contains(t, notes[0], "cannot bring back large:")
	assert.Contains(t, notes[1], "does not cover everything in deep:")
	assert.NoDirExists(t, d.Trash, "a card changes nothing")

	assert.Empty(t, d.command(func() {}))
	assert.Empty(t, d.kept())
	note := d.command(func() {
		require.NoError(t, os.Remove(d.at("large")))
		require.NoError(t, os.Remove(d.at("small")))
	})
	assert.Contains(t, note, "cannot bring back the earlier content of large,")
	assert.Equal(t, map[string]string{"large": "", "small": "12345"}, d.kept(), "what comes into view is not new")
}
