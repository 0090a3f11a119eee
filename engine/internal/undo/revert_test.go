package undo

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/internal/workspace"
)

// undo takes the subject's changes back, as the undo with that id.
func (d desk) undo(ctx context.Context, id, subject string) (o Outcome) {
	work := d.Work
	work.Key = id + "-1"
	require.NoError(d, work.locked(func(v *versions, ws *workspace.Folder) error {
		o = work.revert(ctx, v, ws, subject, subject+"-1", true)
		return nil
	}))
	return o
}

// change makes an edit as a file tool does, with apply in place of the write if it is given.
func (d desk) change(name, content string, apply func() error) error {
	ws, err := workspace.Open(d.Workspace)
	require.NoError(d, err)
	defer ws.Close()
	now, err := inspect(ws.Root(), name)
	require.NoError(d, err)
	if apply == nil {
		apply = func() error { return ws.Replace(name, strings.NewReader(content), 0o600) }
	}
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	return d.Change(Edit{Folder: ws, Name: name, From: now.Hash, To: hash, Mode: 0o600, Size: int64(len(content))}, apply)
}

func (d desk) as(run string) desk {
	d.Key = run + "-1"
	return d
}

// tree describes everything in the workspace, without the package's own code.
func (d desk) tree() map[string]string {
	tree := map[string]string{}
	require.NoError(d, filepath.Walk(d.Workspace, func(path string, info fs.FileInfo, err error) error {
		name, _ := filepath.Rel(d.Workspace, path)
		switch {
		case err != nil || name == ".":
		case info.IsDir():
			tree[name] = "folder"
		case info.Mode().IsRegular():
			content, _ := os.ReadFile(path)
			tree[name] = fmt.Sprintf("%o %s", info.Mode().Perm(), content)
		default:
			target, _ := os.Readlink(path)
			tree[name] = "-> " + target
		}
		return err
	}))
	return tree
}

// churn makes random changes among few names, so that files, folders and links replace each other.
func (d desk) churn(random *rand.Rand, steps int) {
	root, err := os.OpenRoot(d.Workspace)
	require.NoError(d, err)
	defer root.Close()
	pick := func() string {
		var parts []string
		for range 1 + random.IntN(3) {
			parts = append(parts, []string{"a", "a-b", "b\xff\n"}[random.IntN(3)])
		}
		return filepath.Join(parts...)
	}
	for range steps {
		// Many of these fail, as a command's would.
		switch name := pick(); random.IntN(8) {
		case 0:
			_ = root.RemoveAll(name)
		case 1:
			_ = root.MkdirAll(name, 0o700)
		case 2:
			_ = root.RemoveAll(name)
			_ = root.Symlink(pick(), name)
		case 3:
			_ = root.Rename(name, pick())
		case 4:
			_ = root.Chmod(name, 0o750)
		default:
			_ = root.MkdirAll(filepath.Dir(name), 0o700)
			_ = root.WriteFile(name, fmt.Append(nil, random.IntN(4)), 0o600)
		}
	}
}

// A fuse is a context that ends after it has been asked a number of times.
type fuse struct {
	context.Context
	left *int
}

func (f fuse) Err() error {
	if *f.left--; *f.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestAnUndoRestoresAnyTreeWhereverItIsCutAndCanBeUndone(t *testing.T) {
	for seed := range uint64(60) {
		d, random := newDesk(t), rand.New(rand.NewPCG(seed, 1))
		d.churn(random, 15)
		before := d.tree()
		for range 1 + random.IntN(3) {
			require.Empty(t, d.command(func() { d.churn(random, 8) }))
		}
		after := d.tree()

		left := random.IntN(20)
		o := d.undo(fuse{t.Context(), &left}, "u1", "r1")
		if left < 0 {
			o = d.undo(t.Context(), "u1", "r1")
		}
		require.Equal(t, before, d.tree(), "seed %d: %v", seed, o)
		require.Equal(t, assert.ObjectsAreEqual(before, after), o.State != Done, "seed %d: %v", seed, o)

		o = d.undo(t.Context(), "u2", "u1")
		require.Equal(t, after, d.tree(), "seed %d: %v", seed, o)
	}
}

func TestAnUndoNeverLosesALaterChange(t *testing.T) {
	for seed := range uint64(60) {
		d, random := newDesk(t), rand.New(rand.NewPCG(seed, 2))
		d.churn(random, 15)
		d.command(func() { d.churn(random, 4) })
		afterRun := d.tree()
		d.churn(random, 3)
		later := d.tree()

		o := d.undo(t.Context(), "u1", "r1")
		now := d.tree()
		require.NotEqual(t, Partial, o.State, "seed %d: %v", seed, o)
		for name, was := range later {
			if o.State == Refused || afterRun[name] != was {
				require.Equal(t, was, now[name], "seed %d, %q: %v", seed, name, o)
			}
		}
	}
}

func TestAChangeBetweenTwoOfARunsOwnIsNotLost(t *testing.T) {
	d := newDesk(t)
	d.put("f", "0")
	require.NoError(t, d.change("f", "1", nil))
	d.put("f", "by a person")
	require.NoError(t, d.change("f", "by a person, and 2", nil))
	assert.Equal(t, Refused, d.undo(t.Context(), "u1", "r1").State)
}

func TestAChangeThatWasNeverMadeDoesNotStandInTheWay(t *testing.T) {
	d := newDesk(t)
	d.put("f", "0")
	require.Error(t, d.change("g", "1", func() error { return errors.New("the disk is full") }))
	assert.Empty(t, d.kept())

	require.NoError(t, d.change("f", "1", nil))
	require.NoError(t, d.change("f", "2", func() error {
		assert.Equal(t, map[string]string{"f": "1"}, d.kept(), "it is kept before the change")
		return nil // as a kill would leave it
	}))
	assert.Equal(t, Done, d.undo(t.Context(), "u1", "r1").State)
	assert.Equal(t, map[string]string{"f": "600 0"}, d.tree())
}

func TestACommandThatACrashCutOffCanBeUndone(t *testing.T) {
	d := newDesk(t)
	d.put("f", "0")
	watch, err := d.begin(t.Context())
	require.NoError(t, err)
	d.put("f", "1")
	assert.Contains(t, d.undo(t.Context(), "u1", "r1").Lines[0], "a command is running")

	require.NoError(t, watch.live.Close()) // which the kernel does for a process that is killed
	assert.Contains(t, d.undo(t.Context(), "u2", "r1").Lines, crashNote)
	assert.Equal(t, map[string]string{"f": "600 0"}, d.tree())
}

func TestACommandInAFolderThatIsRenamedLeavesNoGhostAndCanBeUndone(t *testing.T) {
	d := newDesk(t)
	d.put("f", "0")
	old, renamed := filepath.Dir(d.Trash), t.TempDir()+"/renamed"
	d.command(func() {
		d.put("f", "1")
		require.NoError(t, os.Rename(old, renamed))
	})
	assert.NoDirExists(t, old)
	d.Workspace, d.Trash = renamed+"/workspace", renamed+"/trash"
	assert.Equal(t, Done, d.undo(t.Context(), "u1", "r1").State)
	assert.Equal(t, map[string]string{"f": "600 0"}, d.tree())
}

func TestWhatOthersDoDuringACommandIsNotTheCommands(t *testing.T) {
	d := newDesk(t)
	d.put("both", "0")
	d.command(func() {
		require.NoError(t, d.as("r2").change("theirs", "1", nil))
		require.NoError(t, d.as("r2").change("both", "1", nil))
		d.put("both", "2")
		d.put("uploads/sent", "1")
		Arrived(d.Workspace, d.Trash, "uploads/sent")
	})
	assert.Equal(t, Done, d.undo(t.Context(), "u1", "r1").State)
	assert.Equal(t, map[string]string{"both": "600 1", "theirs": "600 1", "uploads": "folder", "uploads/sent": "600 1"}, d.tree())

	d.as("r3").command(func() { d.as("r4").command(func() { d.put("both", "3") }) })
	assert.Contains(t, d.undo(t.Context(), "u2", "r3").Lines, overlapNote)
}

func TestMarksGoBackWithTheContent(t *testing.T) {
	d := newDesk(t)
	marks := d.Marks.(markMap)
	d.put("dir/foreign", "0")
	d.put("dir/clean", "0")
	marks["dir/foreign"] = "a page"
	d.command(func() {
		d.put("dir/foreign", "1")
		d.put("dir/clean", "1")
		marks["dir/clean"] = "the command"
	})
	delete(marks, "dir/foreign")

	d.undo(t.Context(), "u1", "r1")
	assert.Equal(t, markMap{"dir/foreign": "a page"}, marks)
	d.undo(t.Context(), "u2", "u1")
	assert.Equal(t, markMap{"dir/clean": "the command"}, marks)
}

func TestAnUndoSaysWhatItCouldNotTakeBack(t *testing.T) {
	d := newDesk(t)
	limits.file = 5
	d.put("large", "123456")
	d.put("small", "0")
	d.command(func() {
		d.put("large", "1")
		d.put("small", "1")
		d.put("made", "123456")
	})
	o := d.undo(t.Context(), "u1", "r1")
	assert.Equal(t, Partial, o.State)
	assert.Contains(t, o.Lines[1], "could not be kept: large, made")
	assert.Equal(t, map[string]string{"large": "600 1", "small": "600 0", "made": "600 123456"}, d.tree())
}

func TestAFullStoreRefusesAChangeButNotAnUndo(t *testing.T) {
	d := newDesk(t)
	limits.store = 10
	d.put("f", "first text")
	require.NoError(t, d.change("f", "second", nil))
	require.ErrorContains(t, d.change("f", "third", nil), "nothing was changed, as there is no room")
	assert.Equal(t, map[string]string{"f": "600 second"}, d.tree())
	assert.Equal(t, Done, d.undo(t.Context(), "u1", "r1").State)
}

func TestVersionsExpireWithTheirLastLog(t *testing.T) {
	d := newDesk(t)
	d.put("f", "old")
	d.put("g", "untouched")
	d.command(func() { d.put("f", "new") })

	dropped, err := Expire(d.Trash, time.Now().Add(-time.Hour))
	require.NoError(t, err)
	assert.Zero(t, dropped)
	assert.Equal(t, map[string]string{"f": "old"}, d.kept())

	dropped, err = Expire(d.Trash, time.Now().Add(time.Hour))
	require.NoError(t, err)
	assert.Equal(t, 1, dropped)
	assert.Zero(t, usedIn(versionsIn(d.Trash)))
	assert.Contains(t, d.undo(t.Context(), "u1", "r1").Lines[0], "no longer kept")

	d.as("r2").command(func() { d.put("g", "touched") })
	assert.Equal(t, map[string]string{"g": "untouched"}, d.as("r2").kept())
}

func TestAnUnchangedFileIsNotReadAgain(t *testing.T) {
	d := newDesk(t)
	d.put("f", "content")
	index := filepath.Join(versionsIn(d.Trash), "index")
	for tries := 0; ; tries++ { // until the kernel's clock has ticked
		d.command(func() {})
		s, err := readSnapshot(index)
		require.NoError(t, err)
		if s.Entries["f"].Settled {
			// Only a look at the content could correct this.
			e := s.Entries["f"]
			e.State.Hash = "remembered"
			s.Entries["f"] = e
			require.NoError(t, writeSnapshot(index, s))
			break
		}
		if tries == 200 {
			t.Skip("this file system's ctimes cannot be relied on, so every file is read")
		}
	}
	d.command(func() {})
	s, err := readSnapshot(index)
	require.NoError(t, err)
	assert.Equal(t, "remembered", s.Entries["f"].State.Hash)
	assert.Empty(t, d.kept())
}

func BenchmarkUnchangedWorkspace(b *testing.B) {
	home := b.TempDir()
	work := Work{Workspace: home + "/workspace", Trash: home + "/trash", Key: "r1-1", Marks: markMap{}}
	for i := range 10_000 {
		dir := fmt.Sprint(work.Workspace, "/", i%100)
		require.NoError(b, os.MkdirAll(dir, 0o700))
		require.NoError(b, os.WriteFile(fmt.Sprint(dir, "/", i), fmt.Append(nil, i), 0o600))
	}
	command := func() {
		watch, err := work.begin(b.Context())
		require.NoError(b, err)
		require.Empty(b, watch.End())
	}
	command()
	command()
	for b.Loop() {
		command()
	}
}

func TestAnUndoLeavesTheOnlyCopyOfARenamedFile(t *testing.T) {
	d := newDesk(t)
	limits.snapshot = 12
	d.put("a", "0123456789")
	d.put("b", "01234567890")
	d.command(func() {
		d.put("a", "changed")
		require.NoError(t, os.Rename(d.at("b"), d.at("moved")))
	})
	o := d.undo(t.Context(), "u1", "r1")
	assert.Equal(t, Partial, o.State)
	assert.Regexp(t, "^Cannot be brought back.*: b$", o.Lines[1])
	assert.Equal(t, map[string]string{"a": "600 0123456789", "moved": "600 01234567890"}, d.tree())
}

func TestAnUndoOfAnIncompleteRecordIsPartial(t *testing.T) {
	d := newDesk(t)
	limits.entries = 4
	for _, name := range "abcdefghij" {
		d.put("docs/"+string(name), "text")
	}
	assert.Contains(t, d.command(func() { require.NoError(t, os.RemoveAll(d.at("docs"))) }), "The record for undo")
	assert.Equal(t, Partial, d.undo(t.Context(), "u1", "r1").State)
}

func TestLargeFilesLeaveRoomForSmallOnes(t *testing.T) {
	d := newDesk(t)
	limits.file, limits.store = 6400, 8000
	d.put("small", "first")
	for i := range 10 {
		d.command(func() { d.put("database", strings.Repeat(fmt.Sprint(i), 999)) })
	}
	require.NoError(t, d.change("small", strings.Repeat("second", 10), nil))
	require.NoError(t, d.change("small", "third", nil))
}
