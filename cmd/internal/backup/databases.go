package backup

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/cmd/internal/backup/archive"
	"countersign/store"
)

const (
	// dataName is the one folder in the home, beside its top, that may hold the operator's own SQLite databases.
	dataName     = "data"
	sqliteHeader = "SQLite format 3\x00"
)

// snapshots has the paths of copies of the operator's databases, by their names in the home.
type snapshots map[string]string

// snapshotDatabases copies the operator's SQLite databases into dir, each as it is at one instant. A plain
// copy of one that is being written would be torn, or would not match its log.
func snapshotDatabases(ctx context.Context, t archive.Tree, dir string) snapshots {
	all := snapshots{}
	// The archive's own walk remarks on whatever cannot be read here.
	_ = fs.WalkDir(os.DirFS(t.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		top, _, _ := strings.Cut(name, "/")
		if err != nil || entry.IsDir() && name != "." && top != dataName {
			return fs.SkipDir
		}
		path := filepath.Join(t.Dir, name)
		if t.Skip(name) || !isSQLite(path, t.Except) {
			return nil
		}
		to := filepath.Join(dir, fmt.Sprintf("database-%d", len(all)))
		if err := snapshot(ctx, path, to); err != nil {
			t.Remark(name, "copied as a plain file, which may be torn, as SQLite could not copy it: "+err.Error())
		} else {
			all[name] = to
		}
		return ctx.Err()
	})
	return all
}

// isSQLite opens none of the files in except, as closing one of our own database's would release this process's locks on it.
func isSQLite(path string, except []string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || slices.ContainsFunc(except, func(each string) bool {
		other, err := os.Stat(each)
		return err == nil && os.SameFile(info, other)
	}) {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	header := make([]byte, len(sqliteHeader))
	_, err = io.ReadFull(f, header)
	return err == nil && string(header) == sqliteHeader
}

// snapshot is [store.Snapshot] once the disk is known to have room.
func snapshot(ctx context.Context, database, to string) error {
	var size int64
	for _, each := range []string{database, database + "-wal"} {
		if info, err := os.Stat(each); err == nil {
			size += info.Size()
		}
	}
	if err := archive.Room(filepath.Dir(to), size); err != nil {
		return err
	}
	return store.Snapshot(ctx, database, to)
}

// replaces reports whether a file is the log or journal of a database whose snapshot holds all that it has.
func (s snapshots) replaces(name string) bool {
	return slices.ContainsFunc([]string{"-wal", "-shm", "-journal"}, func(suffix string) bool {
		database, isBeside := strings.CutSuffix(name, suffix)
		return isBeside && s[database] != ""
	})
}
