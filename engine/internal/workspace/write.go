package workspace

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"countersign/engine/tool"
)

// Replace puts a file with the content of r at name, whether or not one is there.
// Like every change, it has had no effect if it fails, unless the error wraps [tool.ErrUnknown].
func (f *Folder) Replace(name string, r io.Reader, mode fs.FileMode) error {
	return f.write(name, r, mode, f.root.Rename)
}

// Create is like [Folder.Replace], but fails with [fs.ErrExist] if name is taken.
func (f *Folder) Create(name string, r io.Reader, mode fs.FileMode) error {
	return f.write(name, r, mode, f.renameNew)
}

// Remove deletes the file name for good.
func (f *Folder) Remove(name string) error {
	if err := f.root.Remove(name); err != nil {
		return Explain(name, err)
	}
	return f.Sync(name)
}

// write fills a temporary file beside name and has publish give it its name.
func (f *Folder) write(name string, r io.Reader, mode fs.FileMode, publish func(temp, name string) error) error {
	parent := filepath.Dir(name)
	if err := f.root.MkdirAll(parent, folderMode); err != nil {
		return Explain(parent, err)
	}
	temp := filepath.Join(parent, ".partial-"+rand.Text())
	err := f.fill(temp, r, mode)
	if err == nil {
		err = publish(temp, name)
	}
	if err != nil {
		_ = f.root.Remove(temp) // the first error is the one to report
		return Explain(name, err)
	}
	return f.Sync(name)
}

func (f *Folder) fill(temp string, r io.Reader, mode fs.FileMode) error {
	file, err := f.root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, PrivateMode)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.Copy(file, r); err != nil {
		return err
	}
	// Set-ID bits must not pass to content that an agent wrote.
	if err := file.Chmod(mode.Perm()); err != nil {
		return err
	}
	return file.Sync()
}

// renameNew renames temp within its folder, unless name is taken.
func (f *Folder) renameNew(temp, name string) error {
	parent, err := f.openFolder(filepath.Dir(name))
	if err != nil {
		return err
	}
	defer parent.Close()
	fd := int(parent.Fd())
	err = unix.Renameat2(fd, filepath.Base(temp), fd, filepath.Base(name), unix.RENAME_NOREPLACE)
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOSYS) {
		return err
	}
	// NFS and some other file systems lack the flag.
	if err := f.root.Link(temp, name); err != nil {
		return err
	}
	return f.root.Remove(temp)
}

// Sync makes a change to name durable. Any of its parents may be new.
func (f *Folder) Sync(name string) error {
	for parent := name; parent != "."; {
		parent = filepath.Dir(parent)
		dir, err := f.openFolder(parent)
		if err == nil {
			err = dir.Sync()
			dir.Close()
		}
		// EINVAL means that the file system has no way to sync a folder.
		if err != nil && !errors.Is(err, unix.EINVAL) {
			return fmt.Errorf("%w: %s was changed, but the disk did not confirm it: %w", tool.ErrUnknown, Show(name), cause(err))
		}
	}
	return nil
}
