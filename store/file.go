package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// WriteFile replaces the file at path atomically. Only the owner can read it, and it is on disk before
// WriteFile returns.
func WriteFile(path string, data []byte) error {
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if _, err := f.Write(data); err != nil {
		return errors.Join(err, f.Close())
	}
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	return Rename(f.Name(), path)
}

// Rename is [os.Rename], on disk before it returns.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncPath(filepath.Dir(to))
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Fingerprint returns a text that changes when the file at path does, or for a folder,
// when any entry directly in it does, other than the folders named in skip.
func Fingerprint(path string, skip ...string) string {
	paths := []string{path}
	if entries, err := os.ReadDir(path); err == nil {
		paths = nil
		for _, entry := range entries {
			paths = append(paths, filepath.Join(path, entry.Name()))
		}
	}
	sum := sha256.New()
	for _, each := range paths {
		switch info, err := os.Stat(each); {
		case err != nil:
			fmt.Fprintln(sum, err)
		case info.IsDir() && slices.Contains(skip, info.Name()):
		case info.IsDir():
			fmt.Fprintln(sum, each, info.Mode())
		default:
			// A replacement can keep the size and the mtime, but no program can set the ctime.
			fmt.Fprintln(sum, each, info.Mode(), info.Size(), info.ModTime().UnixNano(), info.Sys().(*syscall.Stat_t).Ctim)
		}
	}
	return string(sum.Sum(nil))
}

// ErrLocked is returned by [Lock] while another holds the lock.
var ErrLocked = errors.New("the lock is held")

// Lock takes the lock at path. The kernel releases it when the result is closed or the
// process dies, so there is never a stale one.
func Lock(path string) (io.Closer, error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	err = unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		err = ErrLocked
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), f.Close())
	}
	return f, nil
}

// LockWithin is [Lock], but waits that long for another holder before it gives [ErrLocked].
func LockWithin(ctx context.Context, path string, wait time.Duration) (io.Closer, error) {
	const poll = 20 * time.Millisecond
	for deadline := time.Now().Add(wait); ; {
		lock, err := Lock(path)
		if !errors.Is(err, ErrLocked) || !time.Now().Before(deadline) {
			return lock, err
		}
		if !Sleep(ctx, poll) {
			return nil, ctx.Err()
		}
	}
}

// Locked reports whether the lock at path is held, without taking it even for a moment.
func Locked(path string) (bool, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer f.Close()
	holder := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &holder); err != nil {
		return false, fmt.Errorf("test lock %s: %w", path, err)
	}
	return holder.Type != unix.F_UNLCK, nil
}
