package archive

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// maxHoles is how much of a file may be holes, which cost its maker nothing and a backup hours.
const maxHoles = 1 << 30

// A Tree is a folder to be archived. Its functions get names relative to it.
type Tree struct {
	Dir string
	// Skip picks what does not belong in the archive.
	Skip func(name string) bool
	// Except are paths that are skipped under any name, and never opened.
	Except []string
	// Copies has the paths of files that are stored in place of those with these names.
	Copies map[string]string
	// Follow picks the links that are stored as the file or folder that they lead to, unless the archive holds that anyway.
	Follow func(name string, folder bool) bool
	// Search picks the folders, beside Dir itself, in which Follow is asked.
	Search func(name string) bool
	// Remark is told of each thing that could not be stored as it is.
	Remark func(name, why string)
}

// A walk opens everything relative to its folder, so that code which swaps a folder for
// a link meanwhile cannot lead it elsewhere.
type walk struct {
	*Writer
	Tree
	except, above []identity
	mounts        *mounts
	// in is the mount that the walk is in.
	in mount
}

type identity struct{ device, inode uint64 }

func identify(s *unix.Stat_t) identity { return identity{s.Dev, s.Ino} }

// AddTree adds all that the folder holds. It may be changing.
func (w *Writer) AddTree(t Tree) error {
	mounts, err := findMounts(w.ctx, t)
	if err != nil {
		return err
	}
	k := &walk{Writer: w, Tree: t, mounts: mounts, in: mount{real: mounts.reals[""]}}
	var s unix.Stat_t
	for _, each := range append([]string{t.Dir, w.path}, t.Except...) {
		if unix.Stat(each, &s) == nil {
			k.except = append(k.except, identify(&s))
		}
	}
	top, err := os.Open(t.Dir)
	if err != nil {
		return err
	}
	defer top.Close()
	return k.folder(top, "")
}

func (k *walk) folder(dir *os.File, name string) error {
	for {
		names, err := dir.Readdirnames(256)
		if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		for _, base := range names {
			if err == nil {
				err = context.Cause(k.ctx)
			}
			if child := path.Join(name, base); err == nil && !k.Skip(child) {
				err = k.entry(int(dir.Fd()), base, child)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (k *walk) entry(dir int, base, name string) error {
	var s unix.Stat_t
	if err := unix.Fstatat(dir, base, &s, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return k.unreadable(name, err)
	}
	flags := unix.O_RDONLY | unix.O_CLOEXEC | unix.O_NONBLOCK | unix.O_NOCTTY
	switch real, followed := k.mounts.reals[name]; {
	case s.Mode&unix.S_IFMT != unix.S_IFLNK:
		flags |= unix.O_NOFOLLOW
	case !followed || unix.Fstatat(dir, base, &s, 0) != nil:
		return k.link(dir, base, name)
	default:
		defer func(outer mount) { k.in = outer }(k.in)
		k.in = mount{real, name}
	}
	switch kind := s.Mode & unix.S_IFMT; {
	case slices.Contains(k.except, identify(&s)):
		return nil
	case k.Copies[name] != "":
		return k.AddFile(name, k.Copies[name])
	case kind != unix.S_IFREG && kind != unix.S_IFDIR:
		return k.leaveOut(name, "it is a pipe, socket or device")
	case slices.Contains(k.above, identify(&s)):
		return k.leaveOut(name, "it leads back to a folder above it")
	case len(k.above) >= maxDepth:
		return k.leaveOut(name, fmt.Sprintf("it is more than %d folders deep", maxDepth))
	case s.Size-s.Blocks*512 > maxHoles && s.Size/100 > s.Blocks*512:
		return k.leaveOut(name, "it is a sparse file with more than 1 GiB of holes")
	}
	fd, err := unix.Openat(dir, base, flags, 0)
	if err != nil {
		return k.unreadable(name, err)
	}
	f := os.NewFile(uintptr(fd), name)
	defer f.Close()
	return k.opened(f, name, identify(&s))
}

func (k *walk) opened(f *os.File, name string, id identity) error {
	info, err := f.Stat()
	switch {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		shrank, err := k.addFile(name, f, info)
		if shrank && err == nil {
			k.Remark(name, "it shrank while it was read, so its copy ends in zeros")
		}
		return err
	case !info.IsDir():
		return k.leaveOut(name, "it was replaced meanwhile")
	}
	if err := k.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: prefix + name + "/", Mode: 0o700, ModTime: info.ModTime()}); err != nil {
		return err
	}
	k.above = append(k.above, id)
	err = k.folder(f, name)
	k.above = k.above[:len(k.above)-1]
	return err
}

func (k *walk) link(dir int, base, name string) error {
	n, err := unix.Readlinkat(dir, base, k.buffer[:])
	if err != nil {
		return k.unreadable(name, err)
	}
	target := string(k.buffer[:n])
	stored, ok := k.mounts.retarget(k.in, name, target)
	if !ok {
		return k.leaveOut(name, "it is a link to "+target+", which is not in the backup")
	}
	return k.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: prefix + name, Linkname: stored})
}

// unreadable skips a file whose error is its own, and fails on an error of the machine.
func (k *walk) unreadable(name string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, fs.ErrPermission):
		return k.leaveOut(name, "this user may not read it")
	case errors.Is(err, unix.ELOOP), errors.Is(err, unix.ENXIO), errors.Is(err, unix.EINVAL):
		return k.leaveOut(name, "it was replaced meanwhile")
	}
	return fmt.Errorf("read %q: %w", name, err)
}

func (k *walk) leaveOut(name, why string) error {
	k.Remark(name, "left out, as "+why)
	return nil
}
