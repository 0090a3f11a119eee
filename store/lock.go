package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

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
