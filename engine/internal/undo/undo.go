// Package undo keeps what agents overwrite or delete, and takes a run's file changes back.
//
// Old content is on disk before the change that would lose it. It lies in the folder
// "versions" of the agent's trash, so it moves, is backed up and is emptied with that:
//
//	objects/SHA256   one file's content, stored once however many versions have it
//	logs/KEY         the changes of one run or one undo, a line of JSON each
//	index            the workspace as the last command found it
//	watches/         the commands that are running, each with the index that it began with
//
// Code that knows which file it changes uses [Work.Change]. Code that may change anything
// runs between [Begin] and [Watch.End]. A person asks for an undo with a [Request], which
// outlasts a crash.
package undo

import (
	"context"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"time"

	"countersign/engine/agent"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
)

// limits are variables only so that tests can reach them with small files.
var limits = struct {
	// file is the largest file that is kept, and snapshot the most that is kept before a command.
	file, snapshot int64
	// store is the most that an agent's versions take, and reserve what they leave free on the disk.
	store, reserve int64
	// entries is how many files and folders are looked at before a command.
	entries int
}{file: 256 << 20, snapshot: 1 << 30, store: 4 << 30, reserve: 256 << 20, entries: 50_000}

// Work is a run's work on its agent's files.
type Work struct {
	// Workspace, Trash and Private are the folders of [tool.Call].
	Workspace, Trash, Private string
	// Key names the log. See [Key].
	Key   string
	Marks Marks
	// Taint is the source of any foreign text behind the call at hand.
	Taint string
}

// Marks records which paths of a workspace hold foreign text.
type Marks interface {
	// Source returns the source of any foreign text at a path or under it.
	Source(path string) (string, error)
	// Set marks each path with its source, before foreign text is put there.
	Set(sources map[string]string) error
	// Written takes note of the files that now lie at marked paths, so that their marks follow a move.
	Written(paths []string) error
	// Drop removes the marks of paths whose foreign text is gone.
	Drop(paths []string) error
}

// Key names the log of a run or an undo. It includes the time, as an agent's folder may
// have been copied from a home that used the same ids.
func Key(id string, began time.Time) string { return fmt.Sprintf("%s-%d", id, began.UnixMilli()) }

func (w Work) log() string { return filepath.Join(versionsIn(w.Trash), "logs", w.Key) }

// For returns the work that a tool's call belongs to.
func For(ctx context.Context, db *store.DB, registry *agent.Registry, call tool.Call) (Work, error) {
	run, err := journal.GetRun(db, call.Run)
	if err != nil {
		return Work{}, err
	}
	a := registry.Get(call.Agent)
	if a == nil {
		return Work{}, fmt.Errorf("the agent %s no longer exists", call.Agent)
	}
	source := call.Taint // an approved call was frozen before whatever its conversation has read since
	if !call.Approved {
		if source, err = taint.Conversation(run.Conversation).Source(db); err != nil {
			return Work{}, err
		}
	}
	return Work{
		Workspace: call.Workspace, Trash: call.Trash, Private: call.Private, Key: Key(run.ID, run.StartedAt), Taint: source,
		Marks: storedMarks{ctx: ctx, db: db, agent: a.ID, in: taint.WorkspaceOf(registry, a)},
	}, nil
}

// storedMarks implements [Marks] with the database.
type storedMarks struct {
	ctx   context.Context
	db    *store.DB
	agent string
	in    taint.Workspace
	// by is who asked for the undo.
	by audit.Actor
}

func (m storedMarks) Source(path string) (string, error) { return m.in.Source(m.db, path) }

func (m storedMarks) Set(sources map[string]string) error {
	return m.inBatches(slices.Sorted(maps.Keys(sources)), func(tx *store.Tx, path string) error {
		if err := m.in.Expose(tx, sources[path]); err != nil {
			return err
		}
		return taint.File(m.agent, path).Mark(tx, sources[path])
	})
}

func (m storedMarks) Written(paths []string) error {
	for _, path := range paths {
		if err := m.in.Written(m.ctx, m.db, path); err != nil {
			return err
		}
	}
	return nil
}

func (m storedMarks) Drop(paths []string) error {
	return m.inBatches(paths, func(tx *store.Tx, path string) error {
		file := taint.File(m.agent, path)
		source, err := file.Source(tx)
		if err != nil || source == "" {
			return err
		}
		if err := file.Drop(tx); err != nil {
			return err
		}
		return audit.Append(tx, m.by, "taint.cleared", "file "+tx.Scrub(path), audit.Detail{"agent": m.agent, "source": source, "cause": "undo"})
	})
}

// inBatches changes 100 paths in each transaction, so that other writers need not wait for thousands.
func (m storedMarks) inBatches(paths []string, change func(*store.Tx, string) error) error {
	for batch := range slices.Chunk(paths, 100) {
		err := m.db.WriteRetry(m.ctx, func(tx *store.Tx) error {
			for _, path := range batch {
				if err := change(tx, path); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// markedIn returns a record for each entry that holds foreign text, or one without a path
// if all do. It asks only about what lies in marked folders.
func markedIn(s snapshot, marks Marks) (marked []record, err error) {
	if source, err := marks.Source(taint.Everything); err != nil || source == "" {
		return nil, err
	}
	if source, err := marks.Source(taint.Symlinks); err != nil || source != "" {
		return []record{{Source: source, Marked: true}}, err
	}
	children := map[string][]string{}
	for name := range s.Entries {
		children[path.Dir(name)] = append(children[path.Dir(name)], name)
	}
	for queue := children["."]; len(queue) > 0; queue = queue[1:] {
		source, err := marks.Source(queue[0])
		switch below := children[queue[0]]; {
		case err != nil:
			return nil, err
		case source != "" && len(below) > 0:
			queue = append(queue, below...)
		case source != "":
			marked = append(marked, record{Path: rawName(queue[0]), Source: source, Marked: true})
		}
	}
	return marked, nil
}
