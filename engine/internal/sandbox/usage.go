package sandbox

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// A workspace past either of these is not measured. What its disk loses then counts as its growth.
const mostMeasured, deepestMeasured = 2_000_000, 256

var errUnmeasured = errors.New("the workspace is too large or too deep to measure")

// An amount is room on a disk.
type amount struct{ bytes, files int64 }

func (a amount) plus(b amount) amount  { return amount{a.bytes + b.bytes, a.files + b.files} }
func (a amount) minus(b amount) amount { return amount{a.bytes - b.bytes, a.files - b.files} }

// diskOf returns the free and the whole room of the disk that holds dir. A disk without a
// limit on bytes or files has a whole of zero.
func diskOf(dir string) (free, whole amount, err error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return free, whole, err
	}
	return amount{int64(disk.Bavail) * disk.Bsize, int64(disk.Ffree)}, amount{int64(disk.Blocks) * disk.Bsize, int64(disk.Files)}, nil
}

// A meter adds up what a folder takes on its disk, as du does.
type meter struct {
	used amount
	// linked are the files with several names, which take their room once.
	linked map[[2]uint64]bool
}

// measure follows no symlink, and fails rather than return less than is there.
func measure(ctx context.Context, dir string) (amount, error) {
	folder, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return amount{}, err
	}
	m := meter{linked: map[[2]uint64]bool{}}
	err = m.addFolder(ctx, folder, 0)
	return m.used, err
}

// addFolder closes the folder.
func (m *meter) addFolder(ctx context.Context, folder *os.File, depth int) error {
	defer folder.Close()
	for ctx.Err() == nil {
		if depth > deepestMeasured || m.used.files > mostMeasured {
			return errUnmeasured
		}
		names, err := folder.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, name := range names {
			// Running code may have removed it since it was listed.
			if err := m.add(ctx, int(folder.Fd()), name, depth); err != nil && !errors.Is(err, unix.ENOENT) {
				return err
			}
		}
	}
	return ctx.Err()
}

func (m *meter) add(ctx context.Context, parent int, name string, depth int) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	m.used.files++
	isFolder := stat.Mode&unix.S_IFMT == unix.S_IFDIR
	if !isFolder && stat.Nlink > 1 {
		file := [2]uint64{stat.Dev, stat.Ino}
		if m.linked[file] {
			return nil
		}
		m.linked[file] = true
	}
	m.used.bytes += stat.Blocks * 512
	if !isFolder {
		return nil
	}
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return m.addFolder(ctx, os.NewFile(uintptr(fd), name), depth+1)
}
