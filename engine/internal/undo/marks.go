package undo

import (
	"context"
	"maps"
	"path"
	"slices"

	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/audit"
)

// storedMarks are the [Marks] in the database.
type storedMarks struct {
	ctx   context.Context
	db    *store.DB
	agent string
	in    taint.Workspace
	// by is whose undo it is.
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

// inBatches keeps other writers from waiting for the marks of thousands of files.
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
