package taint

import (
	"context"
	"io/fs"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"countersign/store"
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

// precedes errs towards yes on a file system that keeps whole seconds.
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
		file := File(w.Agents[0], path)
		if err := file.Mark(tx, source); err != nil {
			return err
		}
		if err := file.identify(tx, filepath.Join(w.dir, path)); err != nil {
			return err
		}
	}
	return nil
}
