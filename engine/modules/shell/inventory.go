package shell

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"countersign/engine/internal/taint"
)

// Past any of these, the whole workspace counts as written.
const (
	mostEntries = 20_000
	mostChanges = 100
	longestPath = 1024
)

// An inventory says in what state each entry of a workspace is. It is nil if that is not known.
type inventory map[string]state

// A state differs after any change, as code can set a file's mtime but not its ctime.
type state struct {
	kind    fs.FileMode
	inode   uint64
	changed syscall.Timespec
}

func takeInventory(dir string) inventory {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	// On tmpfs, a write through a mapping can leave the ctime as it was.
	var system unix.Statfs_t
	if unix.Statfs(dir, &system) != nil || system.Type == unix.TMPFS_MAGIC {
		return nil
	}
	if all := (inventory{}); all.add(root, ".") {
		return all
	}
	return nil
}

// add reports whether it has added all that is below the folder.
func (all inventory) add(root *os.Root, folder string) bool {
	dir, err := root.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	names, err := dir.Readdirnames(mostEntries + 1)
	if dir.Close(); err != nil && !errors.Is(err, io.EOF) {
		return false
	}
	for _, name := range names {
		name = path.Join(folder, name)
		info, err := root.Lstat(name)
		if err != nil || len(all) == mostEntries || len(name) > longestPath {
			return false
		}
		stat := info.Sys().(*syscall.Stat_t)
		s := state{info.Mode().Type(), stat.Ino, stat.Ctim}
		if s.changed.Nsec == 0 { // whole seconds are too coarse to show every change
			return false
		}
		if info.IsDir() {
			s.changed = syscall.Timespec{} // its entries speak for themselves
		}
		if all[name] = s; info.IsDir() && !all.add(root, name) {
			return false
		}
	}
	return true
}

// changes returns the paths that have been written since, or else [taint.Everything].
func (all inventory) changes(dir string) (paths []string) {
	var now inventory
	if all != nil {
		now = takeInventory(dir)
	}
	if now == nil {
		return []string{taint.Everything}
	}
	for name, s := range now {
		if s == all[name] {
			continue
		}
		// The file tools follow a symlink before they look for marks, and may quote its target.
		if paths = append(paths, name); s.kind == fs.ModeSymlink || len(paths) > mostChanges {
			return []string{taint.Everything}
		}
	}
	return paths
}
