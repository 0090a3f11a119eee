package taint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"countersign/engine/internal/writable"
	"countersign/store"
	"countersign/store/refusal"
)

// maxChanges is how many files one call gets marks for. Past it, the whole workspace is marked.
const maxChanges = 100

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
	if !whole || link || len(written) > maxChanges {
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

// holdsAnything reports whether there is a file at the path or under it. It answers yes if it cannot tell.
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

const (
	// keptVersions is how many identities one mark keeps. Its path gets a new one whenever the file is replaced.
	keptVersions = 16
	// keptUploads is how many of the newest uploads are known again outside their folder.
	keptUploads = 20_000
)

// identityOf returns what stays the same when a file is moved within its file system, or "" if
// there is no file. An inode's number alone would not do, as the next new file may get it.
func identityOf(path string) string {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME|unix.STATX_MTIME, &stat) != nil {
		return ""
	}
	born := stat.Btime
	if stat.Mask&unix.STATX_BTIME == 0 {
		born = stat.Mtime
	}
	return fmt.Sprintf("%d@%d.%09d", stat.Ino, born.Sec, born.Nsec)
}

func (c Carrier) markAt(tx *store.Tx, source, path string) error {
	if err := c.Mark(tx, source); err != nil {
		return err
	}
	return c.identify(tx, path)
}

// identify records that the file at a real path is the one that the carrier's mark is on, if it has one.
func (c Carrier) identify(tx *store.Tx, path string) error {
	mark, marked, err := store.Maybe(tx, store.Column[int64], `SELECT number FROM taint_marks WHERE kind = ? AND agent = ? AND name = ?`,
		c.Kind, c.Agent, c.Name)
	if err != nil || !marked {
		return err
	}
	return saveIdentity(tx, path, mark)
}

func saveIdentity(tx *store.Tx, path string, mark int64) error {
	identity := identityOf(path)
	if identity == "" {
		return nil
	}
	isNew, err := tx.Changed(`INSERT INTO taint_files VALUES (?1, ?2) ON CONFLICT DO UPDATE SET mark = ?2 WHERE ?2 NOT IN (0, mark)`, identity, mark)
	if err != nil || !isNew || mark == 0 {
		return err
	}
	return trimIdentities(tx, mark, keptVersions)
}

func trimIdentities(tx *store.Tx, mark int64, kept int) error {
	return tx.Exec(`DELETE FROM taint_files WHERE rowid IN (SELECT rowid FROM taint_files WHERE mark = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)`,
		mark, kept)
}

// identifyAll records the identities of all marked files and uploads that are still at their paths.
func identifyAll(tx *store.Tx, roots []root) error {
	seen := map[string]bool{}
	for _, r := range roots {
		marks, err := store.All(tx, func(m *Mark) []any { return []any{&m.Number, &m.Name} },
			`SELECT number, name FROM taint_marks WHERE kind = 'file' AND agent = ?`, r.agent)
		if err != nil {
			return err
		}
		if uploads := uploadsOf(r); !seen[uploads] && within(r.path, uploads) {
			seen[uploads] = true
			walk(uploads, func(path string, entry fs.DirEntry) {
				if name, _ := relative(r.path, path); !entry.IsDir() {
					marks = append(marks, Mark{Name: name})
				}
			})
		}
		for _, m := range marks {
			if err := saveIdentity(tx, filepath.Join(r.path, m.Name), m.Number); err != nil {
				return err
			}
		}
	}
	return trimIdentities(tx, 0, keptUploads)
}

// Written records the identity of a marked file that a call has just written, so that the mark follows it when it is moved.
func (w Workspace) Written(ctx context.Context, db *store.DB, path string) error {
	file := File(w.Agents[0], path)
	if source, err := file.Source(db); err != nil || source == "" {
		return err
	}
	return db.WriteRetry(ctx, func(tx *store.Tx) error { return file.identify(tx, filepath.Join(w.dir, path)) })
}

// Uploaded records the identity of a new upload, so that it still counts as foreign when it is moved.
func (w Workspace) Uploaded(tx *store.Tx, path string) error {
	if err := saveIdentity(tx, filepath.Join(w.dir, path), 0); err != nil {
		return err
	}
	return trimIdentities(tx, 0, keptUploads)
}

// A foundFile is a marked file or folder, by the mark that it had elsewhere.
type foundFile struct {
	identity, source string
	// whole means that the mark covers what lies below too.
	whole bool
}

// FollowMoves marks what someone has moved to the path, or under it, from a marked place.
// Call it before the path is read or changed. It walks the folders outside any transaction.
func (w Workspace) FollowMoves(ctx context.Context, db *store.DB, path string) error {
	if known, err := store.Value[bool](db, `SELECT EXISTS (SELECT 1 FROM taint_files)`); err != nil || !known {
		return err
	}
	if source, err := w.Source(db, path); err != nil || source != "" {
		return err
	}
	places := map[string]string{}
	start, uploads := filepath.Join(w.dir, path), uploadsOf(w.roots[0])
	for above := start; within(w.dir, above) && above != "/"; above = filepath.Dir(above) {
		places[identityOf(above)] = above
	}
	walk(start, func(below string, _ fs.DirEntry) { places[identityOf(below)] = below })
	maps.DeleteFunc(places, func(_, place string) bool { return within(uploads, place) })

	found, err := store.All(db, func(f *foundFile) []any { return []any{&f.identity, &f.source, &f.whole} },
		`SELECT identity, coalesce(source, ?), coalesce(kind = 'folder' OR name = '.', 0) FROM taint_files LEFT JOIN taint_marks ON number = mark
		WHERE identity IN (SELECT value FROM json_each(?)) AND (mark = 0 OR number IS NOT NULL)`, Upload, store.JSON(slices.Collect(maps.Keys(places))))
	if err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(f foundFile) bool { return !f.whole && !within(start, places[f.identity]) })
	for batch := range slices.Chunk(found, maxChanges) {
		if err := db.Write(ctx, func(tx *store.Tx) error { return w.markFound(tx, batch, places) }); err != nil {
			return err
		}
	}
	return nil
}

func (w Workspace) markFound(tx *store.Tx, found []foundFile, places map[string]string) error {
	for _, f := range found {
		place := places[f.identity]
		name, _ := relative(w.dir, place)
		carrier := File(w.Agents[0], name)
		if f.whole && name != Everything {
			carrier = folder(w.home, place)
		}
		if err := carrier.markAt(tx, f.source, place); err != nil {
			return err
		}
	}
	return nil
}
