// Package watch paces a poll of files, so that it rests while nothing happens to them.
//
// The kernel's events only say when to look. What has changed is for the poll to find out,
// so an event that is lost delays a change and loses none.
package watch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"countersign/store"
)

const (
	// period is the time between two looks while something happens.
	period = 500 * time.Millisecond
	// looksAfter is how many polls follow the last event, as a commit shows only after its write is synced.
	looksAfter = 4
	// longestRest covers what raises no event, such as a link higher up in a path that is replaced.
	longestRest = 10 * time.Second
	// gather lets the rest of a change arrive before the first look at it.
	gather = 25 * time.Millisecond
)

// A source says whether anything has happened to some files.
type source interface {
	// follow adds paths, and returns why their changes may go unseen.
	follow(paths []string) error
	// changed reports whether anything has happened since it was last asked, and waits that long for it.
	changed(ctx context.Context, wait time.Duration) bool
}

// Run calls look now, soon after anything happens to one of the paths or directly in it, and
// every ten seconds otherwise, until ctx ends. Where the kernel cannot tell, as on a network
// file system, it calls look twice a second. A path need not exist.
func Run(ctx context.Context, paths func() []string, look func()) {
	events := openInotify()
	defer events.close()
	pace(ctx, events, paths, look)
}

func pace(ctx context.Context, events source, paths func() []string, look func()) {
	wasUnwatchable := false
	for looksLeft := looksAfter; ctx.Err() == nil; {
		// Watches are added before the poll, so that no change falls between the two.
		unwatchable := events.follow(paths())
		if unwatchable != nil && !wasUnwatchable {
			slog.Info("files are looked at twice a second, as the kernel cannot report their changes", "cause", unwatchable)
		}
		wasUnwatchable = unwatchable != nil
		look()
		switch {
		case looksLeft > 0 || unwatchable != nil:
			store.Sleep(ctx, period)
			if looksLeft--; events.changed(ctx, 0) {
				looksLeft = looksAfter
			}
		case events.changed(ctx, longestRest):
			store.Sleep(ctx, gather)
			looksLeft = looksAfter
		}
	}
}

const (
	entryEvents = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE
	allEvents   = entryEvents | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF
	// eventBytes is read at once. Events that are left over count as a change the next time.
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
		// A folder's watch misses a write made through another name of the file, such as a link's target.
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

// add watches a path or, if that is missing, the nearest folder above it.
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
