package undo

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path"

	"countersign/engine/internal/workspace"
	"countersign/engine/tool"
)

// ErrChanged means that a file is not as its [Edit] expects.
var ErrChanged = errors.New("the file has changed")

// An Edit is a change to one regular file.
type Edit struct {
	// Folder is the workspace, or the private folder if Private is set. The caller holds its lock.
	Folder  *workspace.Folder
	Private bool
	Name    string
	// From and To are the content's SHA-256 in hex, or "" where there is no file.
	From, To string
	// Mode and Size are the file's after the change.
	Mode fs.FileMode
	Size int64
	// FromSource and ToSource name where any foreign text in the old and the new content came from.
	FromSource, ToSource string
}

// Change keeps the file's present content, logs the edit, and only then calls apply, which
// makes it. Unless the error wraps [tool.ErrUnknown], nothing has changed after one.
func (w Work) Change(e Edit, apply func() error) error {
	v, err := open(w.Trash)
	if err != nil {
		return err
	}
	defer v.close()
	var watches []string
	if !e.Private {
		if watches, err = v.finishAbandoned(e.Folder.Root()); err != nil {
			return err
		}
	}
	records, err := v.prepare(e)
	if err != nil {
		return err
	}
	// The engine has marked a file that gets foreign text, but an undo may have dropped that mark
	// before this change got the lock.
	if !e.Private && e.To != "" && e.ToSource != "" {
		if err := w.Marks.Set(map[string]string{e.Name: e.ToSource}); err != nil {
			return err
		}
	}
	log := w.log()
	length, err := appendRecords(log, records...)
	if err != nil {
		return err
	}
	if err := apply(); err != nil {
		if !errors.Is(err, tool.ErrUnknown) {
			_ = os.Truncate(log, length) // a planned change that was never made does no harm
		}
		return err
	}
	if err := v.announce(watches, e, records); err != nil {
		slog.Warn("a file tool's change may also count as a running command's", "error", err)
	}
	return nil
}

// prepare keeps the file, and returns the records for it and for the folders that it needs.
func (v *versions) prepare(e Edit) ([]record, error) {
	root := e.Folder.Root()
	before, err := inspect(root, e.Name)
	if err != nil {
		return nil, workspace.Explain(e.Name, err)
	}
	if before.Hash != e.From {
		return nil, ErrChanged
	}
	if !v.has(before.Hash) {
		if err := v.makeRoom(before.Size); err != nil {
			return nil, err
		}
	}
	if before, err = v.keep(root, e.Name, before); err != nil {
		return nil, fmt.Errorf("nothing was changed, as %w", err)
	}
	if before.Hash != e.From {
		return nil, ErrChanged
	}
	if err := v.commit(); err != nil {
		return nil, err
	}
	change := record{Path: rawName(e.Name), Private: e.Private, Before: before, Source: e.FromSource, Planned: true}
	if e.To != "" {
		change.After = state{Kind: regular, Mode: e.Mode.Perm(), Size: e.Size, Hash: e.To}
	}
	records := []record{change}
	for parent := path.Dir(e.Name); parent != "."; parent = path.Dir(parent) {
		if _, err := root.Lstat(parent); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		records = append(records, record{Path: rawName(parent), Private: e.Private, After: state{Kind: folder}, Planned: true})
	}
	return records, nil
}

// announce tells the running commands that a change is not theirs, and keeps the new
// content, which they could overwrite.
func (v *versions) announce(watches []string, e Edit, records []record) error {
	if len(watches) == 0 {
		return nil
	}
	records[0].Source = e.ToSource
	if err := appendToEach(watches, records...); err != nil {
		return err
	}
	if _, err := v.keep(e.Folder.Root(), e.Name, records[0].After); err != nil {
		return err
	}
	return v.commit()
}

// Arrived tells the commands that are running in a workspace that a new file there is a
// person's upload, which an undo of theirs must leave. It waits for no lock.
func Arrived(workspaceDir, trash, name string) {
	if err := announceUpload(workspaceDir, trash, name); err != nil {
		slog.Warn("an upload may count as a running command's change", "error", err)
	}
}

func announceUpload(workspaceDir, trash, name string) error {
	watches := watchesIn(versionsIn(trash))
	if len(watches) == 0 {
		return nil
	}
	ws, err := workspace.Open(workspaceDir)
	if err != nil {
		return err
	}
	defer ws.Close()
	if name, err = ws.Resolve(name); err != nil {
		return err
	}
	upload, err := lookAt(ws.Root(), name)
	if err != nil {
		return workspace.Explain(name, err)
	}
	return appendToEach(watches, record{Path: rawName(name), After: upload})
}

func appendToEach(watches []string, records ...record) error {
	for _, watch := range watches {
		if _, err := appendRecords(watch, records...); err != nil {
			return err
		}
	}
	return nil
}
