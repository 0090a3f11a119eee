package taint

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"countersign/store"
)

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

// markAt marks a carrier that is the file or folder at a real path.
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
	for batch := range slices.Chunk(found, mostChanges) {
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
