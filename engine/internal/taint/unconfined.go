package taint

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"countersign/engine/internal/writable"
	"countersign/store"
	"countersign/store/refusal"
)

// mostChanges is how many files one call gets marks for. Past it, the whole workspace is marked.
const mostChanges = 100

// A Moment is a reading of the clock by which the kernel dates files.
type Moment unix.Timespec

// Now returns the present moment.
func Now() Moment {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // the zero moment would only mark more
	return Moment(now)
}

// precedes reports whether a file was changed at the moment or later. With whole seconds only, it errs towards yes.
func (m Moment) precedes(changed syscall.Timespec) bool {
	return changed.Sec > m.Sec || changed.Sec == m.Sec && (changed.Nsec >= m.Nsec || changed.Nsec == 0)
}

// MarkWrittenSince marks what has changed in the workspace while a program that is not
// confined, and whose output is foreign, was at work for its agent.
func (w Workspace) MarkWrittenSince(ctx context.Context, db *store.DB, began Moment, source string) error {
	var written []string
	var link bool
	whole := walk(w.dir, func(path string, entry fs.DirEntry) {
		info, err := entry.Info()
		if name, _ := relative(w.dir, path); err == nil && name != Everything && began.precedes(info.Sys().(*syscall.Stat_t).Ctim) {
			// The file tools follow a symlink before they look for marks, and may quote its target.
			written, link = append(written, name), link || entry.Type()&fs.ModeSymlink != 0
		}
	})
	if !whole || link || len(written) > mostChanges {
		written = []string{Everything}
	}
	if len(written) == 0 {
		return nil
	}
	return db.WriteRetry(ctx, func(tx *store.Tx) error { return w.markAll(tx, written, source) })
}

func (w Workspace) markAll(tx *store.Tx, paths []string, source string) error {
	for _, path := range paths {
		if err := File(w.Agents[0], path).markAt(tx, source, filepath.Join(w.dir, path)); err != nil {
			return err
		}
	}
	return nil
}

// folder names all that lies at a real path, whichever workspaces that is part of. A path in
// the home is kept relative, so that it holds after a restore elsewhere.
func folder(home, path string) Carrier {
	if name, inside := relative(home, path); inside {
		path = name
	}
	return Carrier{Kind: "folder", Name: path}
}

// OpenFolder marks a folder that the source can write to at any time. The mark cannot be
// cleared until [CloseFolders].
func OpenFolder(tx *store.Tx, home, path, source string) error {
	path = writable.Real(path)
	c := folder(writable.Real(home), path)
	if err := c.markAt(tx, source, path); err != nil {
		return err
	}
	return tx.Exec(`INSERT OR IGNORE INTO taint_open_folders VALUES (?)`, c.Name)
}

// CloseFolders records that nothing writes to the opened folders any more. Their marks stay.
func CloseFolders(tx *store.Tx) error { return tx.Exec(`DELETE FROM taint_open_folders`) }

func refuseIfOpen(q store.Querier, mark int64) error {
	source, open, err := store.Maybe(q, store.Column[string],
		`SELECT source FROM taint_marks JOIN taint_open_folders USING (name) WHERE kind = 'folder' AND number = ?`, mark)
	if err != nil || !open {
		return err
	}
	return refusal.Errorf("that folder stays marked, as %s can still write there; give it another one in countersign.toml first", source)
}

// folderSource is [Workspace.Source] for the marks on folders, at a real path.
func (w Workspace) folderSource(q store.Querier, place string, onlyLinks bool) (string, error) {
	marks, err := store.All(q, func(m *Mark) []any { return []any{&m.Name, &m.Source} },
		`SELECT name, source FROM taint_marks WHERE kind = 'folder' ORDER BY number`)
	for _, m := range marks {
		path := m.Name
		if !filepath.IsAbs(path) {
			path = filepath.Join(w.home, path)
		}
		path = writable.Real(path)
		switch {
		case within(path, place):
			return m.Source, nil
		case within(place, path) && (onlyLinks && holdsLink(path) || !onlyLinks && holdsAnything(path)):
			return m.Source, nil
		}
	}
	return "", err
}

// holdsAnything reports whether there is a file at the path or under it, or may be.
func holdsAnything(path string) bool {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return !errors.Is(err, io.EOF)
}

func holdsLink(path string) (found bool) {
	whole := walk(path, func(_ string, entry fs.DirEntry) { found = found || entry.Type()&fs.ModeSymlink != 0 })
	return found || !whole
}
