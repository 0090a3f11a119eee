// Package archive reads and writes backups: a gzipped tar inside one age file, streamed in
// constant memory. It knows no domain type.
//
// The first entry says which format follows, and the last closes the archive. Between
// them, below home/, each folder comes directly before what it holds. No name and no
// link leads out of home/: the writer leaves such a link out, and the reader refuses it.
package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	format    = 1
	firstName = "countersign-backup.json"
	lastName  = "end.json"
	prefix    = "home/"

	maxJSONBytes = 64 << 10
	maxDepth     = 128
	// reserve is what is left free on a disk, so that a service on it can go on.
	reserve = 64 << 20
)

type manifest struct {
	Format int       `json:"format"`
	Made   time.Time `json:"made"`
}

// A Summary describes a whole archive.
type Summary struct {
	Made  time.Time `json:"-"`
	Files int       `json:"files"`
	Bytes int64     `json:"bytes"`
	// Note is the writer's own. It is never extracted.
	Note string `json:"note,omitempty"`
}

// Progress is told how many bytes of files have passed so far. It may be nil.
type Progress func(bytes int64)

// staysIn reports whether a link stays inside the tree, whatever the other links are. It may
// have ".." only at its start, where the folders are known not to be links.
func staysIn(name, target string) bool {
	depth, climbing := strings.Count(name, "/"), true
	for part := range strings.SplitSeq(target, "/") {
		switch part {
		case "", ".":
		case "..":
			if depth--; depth < 0 || !climbing {
				return false
			}
		default:
			climbing = false
		}
	}
	return target != "" && !path.IsAbs(target)
}

// Room refuses to add that many bytes to dir if they would all but fill its disk.
func Room(dir string, bytes int64) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return fmt.Errorf("measure the free space in %s: %w", dir, err)
	}
	if free := int64(disk.Bavail) * disk.Bsize; free-reserve < bytes {
		return fmt.Errorf("the disk that holds %s is too full, with %d MiB free and at least %d needed; free some space", dir, free>>20, (bytes>>20)+reserve>>20)
	}
	return nil
}

// A meter counts what is copied, and ends the copying with its context.
type meter struct {
	ctx      context.Context
	progress Progress
	Summary
	buffer [64 << 10]byte
}

// copy passes on up to size bytes, and returns how many there were.
func (m *meter) copy(to io.Writer, from io.Reader, size int64) (done int64, err error) {
	for done < size {
		if m.ctx.Err() != nil {
			return done, context.Cause(m.ctx)
		}
		n, readErr := from.Read(m.buffer[:min(size-done, int64(len(m.buffer)))])
		if _, err := to.Write(m.buffer[:n]); err != nil {
			return done, err
		}
		done, m.Bytes = done+int64(n), m.Bytes+int64(n)
		if m.progress != nil {
			m.progress(m.Bytes)
		}
		if errors.Is(readErr, io.EOF) {
			break
		}
		if readErr != nil {
			return done, readErr
		}
	}
	return done, nil
}
