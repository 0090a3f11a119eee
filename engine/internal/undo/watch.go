package undo

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"countersign/engine/agent"
	"countersign/engine/internal/workspace"
	"countersign/engine/tool"
	"countersign/store"
)

const (
	overlapNote = "Another command ran in the workspace at the same time, so some of these changes may be its."
	crashNote   = "Countersign stopped while a command ran. Whatever changed until it started again counts as that command's."
)

// A Watch is a command that is running in a workspace.
//
// It is two files in watches/. KEY.RANDOM.index is the workspace before the command. KEY.RANDOM
// is a log of what others change meanwhile, and is locked for as long as the command runs,
// so that a watch which a crash has left can be recognised and finished.
type Watch struct {
	work Work
	path string
	live *os.File
}

// Begin keeps the workspace's files before a command that may change any of them. It copies
// only what has changed since the last one. After an error the command must not run.
//
// What is over the limits does not make it fail: see [Notes] and [Watch.End].
func Begin(ctx context.Context, db *store.DB, registry *agent.Registry, call tool.Call) (*Watch, error) {
	work, err := For(ctx, db, registry, call)
	if err != nil {
		return nil, err
	}
	return work.begin(ctx)
}

func (w Work) begin(ctx context.Context) (watch *Watch, err error) {
	err = w.locked(func(v *versions, ws *workspace.Folder) error {
		others, err := v.finishAbandoned(ws.Root())
		if err != nil {
			return err
		}
		before, err := v.updateIndex(ctx, ws.Root())
		if err != nil {
			return err
		}
		// Asked after the files were read, as a writer marks a file before it writes.
		first, err := markedIn(before, w.Marks)
		if err != nil {
			return err
		}
		now := time.Now()
		_ = os.Chtimes(v.path("index"), now, now) // or else a sweep drops it early, and it is made again
		for _, other := range others {
			first = append(first, record{Note: overlapNote})
			if _, err := appendRecords(other, record{Note: overlapNote}); err != nil {
				return err
			}
		}
		watch = &Watch{work: w, path: v.path("watches", w.Key+"."+rand.Text())}
		if os.Link(v.path("index"), watch.path+".index") != nil { // not every file system has links
			if err := writeSnapshot(watch.path+".index", before); err != nil {
				return err
			}
		}
		if _, err := appendRecords(watch.path, first...); err != nil {
			return err
		}
		watch.live, err = lockWatch(watch.path)
		return err
	})
	if err != nil {
		return nil, err
	}
	return watch, nil
}

// locked calls f with the locks of the workspace and of its versions, always taken in that order.
func (w Work) locked(f func(*versions, *workspace.Folder) error) error {
	ws, err := workspace.Open(w.Workspace)
	if err != nil {
		return err
	}
	defer ws.Close()
	defer ws.Lock()()
	v, err := open(w.Trash)
	if err != nil {
		return err
	}
	defer v.close()
	return f(v, ws)
}

// lockWatch fails with EWOULDBLOCK if the watch's command is running.
func lockWatch(path string) (*os.File, error) { return lockPath(path, unix.LOCK_EX|unix.LOCK_NB) }

// End records what the command has changed. Call it once, however the command ended. It returns
// a sentence for the command's result if something cannot be brought back, and otherwise "".
func (w *Watch) End() (note string) {
	defer w.live.Close()
	if !exists(w.path) { // going on would make the folders anew, and with them an agent of the old name
		return "Its changes are not recorded for undo yet, as the agent's folder was moved or its trash emptied meanwhile."
	}
	err := w.work.locked(func(v *versions, ws *workspace.Folder) (err error) {
		note, err = v.finish(ws.Root(), w.path)
		return err
	})
	if err != nil {
		// The watch stays, and the next change in this workspace finishes it.
		slog.Error("a command's changes could not be recorded", "error", err)
		return "Its changes could not be recorded for undo yet: " + err.Error() + "."
	}
	return note
}

// watchesIn returns the paths of the watches' logs.
func watchesIn(dir string) (paths []string) {
	files, _ := os.ReadDir(filepath.Join(dir, "watches")) // a missing folder holds none
	for _, file := range files {
		if !strings.HasPrefix(file.Name(), ".") && !strings.HasSuffix(file.Name(), ".index") {
			paths = append(paths, filepath.Join(dir, "watches", file.Name()))
		}
	}
	return paths
}

// finishAbandoned records the changes of commands that a crash has cut off, and returns the
// watches of those that are running.
func (v *versions) finishAbandoned(root *os.Root) (running []string, err error) {
	for _, path := range watchesIn(v.dir) {
		held, err := lockWatch(path)
		if errors.Is(err, unix.EWOULDBLOCK) {
			running = append(running, path)
			continue
		}
		if err != nil {
			return nil, err
		}
		held.Close()
		if _, err := v.finish(root, path, record{Note: crashNote}); err != nil {
			return nil, err
		}
	}
	return running, nil
}

// finish compares the workspace with what a watch began with, and moves the result to its log.
func (v *versions) finish(root *os.Root, watch string, notes ...record) (note string, err error) {
	before, err := readSnapshot(watch + ".index")
	if err != nil {
		// Keeping the watch would fail every later change in this workspace.
		return "Its changes cannot be undone, as the trash was emptied or damaged while it ran.", removeIfThere(watch)
	}
	meanwhile, err := readRecords(watch)
	if err != nil {
		return "", err
	}
	changes, now, err := changesSince(root, before, meanwhile)
	if err != nil {
		return "", err
	}
	var lost []string
	for _, change := range changes {
		if change.Before.Kind == regular && !v.has(change.Before.Hash) {
			lost = append(lost, string(change.Path))
		}
	}
	if len(lost) > 0 {
		note = "Undo cannot bring back the earlier content of " + joinSome(lost) + ", which was too large or could not be kept."
	}
	for _, r := range meanwhile {
		if r.Note != "" {
			notes = append(notes, record{Note: r.Note})
		}
	}
	if len(before.Unlisted)+len(now.Unlisted) > 0 {
		notes = append(notes, record{Note: "The record " + coverageGap(before, now) + ".", Incomplete: true})
		if len(changes) > 0 {
			note = strings.TrimSpace(note + " The record for undo " + coverageGap(before, now) + ".")
		}
	}
	if len(changes) > 0 {
		key, _, _ := strings.Cut(filepath.Base(watch), ".")
		if _, err := appendRecords(v.path("logs", key), append(notes, changes...)...); err != nil {
			return "", err
		}
	}
	if err := removeIfThere(watch); err != nil {
		return "", err
	}
	if err := removeIfThere(watch + ".index"); err != nil {
		return "", err
	}
	// A watch that came back after a power cut would claim whatever has changed since.
	return note, versionsError(syncPath(filepath.Dir(watch)))
}

// Abandon is [Watch.End] for a command whose agent's folder has moved, so that the watch's paths
// lead elsewhere. Its files have moved along, and are finished there like those that a crash has left.
func (w *Watch) Abandon() { w.live.Close() }
