package taint

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"countersign/engine/internal/writable"
	"countersign/store"
	"countersign/store/refusal"
)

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
	if err := c.Mark(tx, source); err != nil {
		return err
	}
	if err := c.identify(tx, path); err != nil {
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
