package watch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	entryEvents = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE
	allEvents   = entryEvents | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF
	// eventBytes is read at once. Events that are left over count as news the next time.
	eventBytes = 16 << 10
	zfsMagic   = 0x2fc12fc1
)

// local file systems are changed only through this kernel.
var local = []uint32{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, zfsMagic,
	unix.OVERLAYFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.RAMFS_MAGIC,
}

// inotify never decodes an event, so that the kernel can merge the many that a busy database raises.
type inotify struct {
	fd   int
	file *os.File
	// unavailable is why there is no file.
	unavailable error
	events      [eventBytes]byte
}

func openInotify() *inotify {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return &inotify{unavailable: fmt.Errorf("%w (see fs.inotify.max_user_instances)", err)}
	}
	return &inotify{fd: fd, file: os.NewFile(uintptr(fd), "inotify")}
}

func (n *inotify) close() {
	if n.unavailable == nil {
		_ = n.file.Close() // nothing was written
	}
}

func (n *inotify) follow(paths []string) error {
	if n.unavailable != nil {
		return n.unavailable
	}
	for _, path := range paths {
		if err := errors.Join(n.add(filepath.Dir(path), entryEvents), n.add(path, allEvents)); err != nil {
			return err
		}
		// A folder hears nothing of a write through another name of its file, such as a link's target.
		entries, _ := os.ReadDir(path) // it need not be a folder
		for _, entry := range entries {
			if entry.IsDir() {
				continue
			}
			if err := n.add(filepath.Join(path, entry.Name()), allEvents); err != nil {
				return err
			}
		}
	}
	return nil
}

// add follows the nearest folder above a path that is missing.
func (n *inotify) add(path string, events uint32) error {
	var system unix.Statfs_t
	_, err := unix.InotifyAddWatch(n.fd, path, events|unix.IN_MASK_ADD)
	if err == nil {
		err = unix.Statfs(path, &system)
	}
	switch above := filepath.Dir(path); {
	case (errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR)) && above != path:
		if _, missing := os.Readlink(path); missing == nil {
			return fmt.Errorf("%s is a link to something that is missing", path)
		}
		return n.add(above, entryEvents)
	case errors.Is(err, unix.ENOSPC):
		return errors.New("fs.inotify.max_user_watches is used up")
	case err != nil:
		return fmt.Errorf("%s: %w", path, err)
	case !slices.Contains(local, uint32(system.Type)):
		return fmt.Errorf("%s is on a file system that others may change", path)
	}
	return nil
}

func (n *inotify) changed(ctx context.Context, wait time.Duration) bool {
	if n.unavailable != nil {
		return false
	}
	if got, _ := unix.Read(n.fd, n.events[:]); got > 0 || wait == 0 {
		return got > 0
	}
	_ = n.file.SetReadDeadline(time.Now().Add(wait)) // it fails only once the file is closed
	defer context.AfterFunc(ctx, func() { _ = n.file.SetReadDeadline(time.Now()) })()
	_, err := n.file.Read(n.events[:])
	return !errors.Is(err, os.ErrDeadlineExceeded)
}
