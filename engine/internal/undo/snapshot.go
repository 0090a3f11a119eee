package undo

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

type kind string

const (
	absent  kind = ""
	regular kind = "file"
	folder  kind = "folder"
	symlink kind = "symlink"
)

// A state is what is at a path. Pipes and sockets hold nothing, and count as absent.
type state struct {
	Kind   kind        `json:"kind,omitempty"`
	Mode   fs.FileMode `json:"mode,omitempty"`
	Size   int64       `json:"size,omitempty"`
	Target rawName     `json:"target,omitempty"`
	// Hash is empty for a file that was not read, which only its Stamp identifies.
	Hash  string `json:"sha256,omitempty"`
	Stamp string `json:"stamp,omitempty"`
}

func (s state) same(other state) bool {
	switch {
	case s.Kind != other.Kind:
		return false
	case s.Kind != regular:
		return s.Target == other.Target
	case s.Hash != "" && other.Hash != "":
		return s.Hash == other.Hash && s.Mode == other.Mode
	}
	return s.Stamp == other.Stamp
}

// A rawName survives JSON even if it is not UTF-8, as a file's name need not be.
type rawName string

func (n rawName) MarshalText() ([]byte, error) {
	quoted := strconv.Quote(string(n))
	return []byte(quoted[1 : len(quoted)-1]), nil
}

func (n *rawName) UnmarshalText(text []byte) error {
	name, err := strconv.Unquote(`"` + string(text) + `"`)
	*n = rawName(name)
	return err
}

// stateOf describes an entry without reading a file's content.
func stateOf(root *os.Root, name string, info fs.FileInfo) (state, error) {
	switch {
	case info.IsDir():
		return state{Kind: folder, Mode: info.Mode().Perm()}, nil
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := root.Readlink(name)
		return state{Kind: symlink, Target: rawName(target)}, err
	case !info.Mode().IsRegular():
		return state{}, nil
	}
	// Code can set a file's mtime, but not its ctime.
	stat := info.Sys().(*syscall.Stat_t)
	stamp := fmt.Sprintf("%d %d %d", stat.Ino, stat.Size, stat.Ctim.Nano())
	return state{Kind: regular, Mode: info.Mode().Perm(), Size: info.Size(), Stamp: stamp}, nil
}

// lookAt describes name without reading it. What lies behind a symlink is not at that name.
func lookAt(root *os.Root, name string) (state, error) {
	if parent := path.Dir(name); parent != "." {
		if above, err := lookAt(root, parent); err != nil || above.Kind != folder {
			return state{}, err
		}
	}
	info, err := root.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return state{}, nil
	}
	if err != nil {
		return state{}, err
	}
	return stateOf(root, name, info)
}

// inspect is [lookAt] with the hash of a file that is small enough to be kept.
func inspect(root *os.Root, name string) (state, error) {
	s, err := lookAt(root, name)
	if err != nil || s.Kind != regular || s.Size > limits.file {
		return s, err
	}
	s.Hash, s.Size, err = copyOut(io.Discard, root, name)
	return s, err
}

// copyOut writes a file's content to w, and returns its hash and size.
func copyOut(w io.Writer, root *os.Root, name string) (hash string, size int64, err error) {
	// Running code may have put a pipe there since it was looked at.
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return "", 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", 0, err
	}
	if !info.Mode().IsRegular() || info.Size() > limits.file {
		return "", 0, errors.New("it changed while it was read")
	}
	sum := sha256.New()
	size, err = io.Copy(io.MultiWriter(w, sum), io.LimitReader(file, info.Size()))
	return hex.EncodeToString(sum.Sum(nil)), size, err
}

const maxPathBytes = 4096

// A snapshot is a workspace at one time.
type snapshot struct {
	Entries map[string]entry
	// Unlisted holds the folders that could not be read, or only in part.
	Unlisted map[string]bool
}

// An entry is a state, with what it takes to use its hash again. Its fields are exported for gob.
type entry struct {
	State state
	// Settled means that any later change to the file will change its stamp.
	Settled bool
}

// scan lists a workspace with one stat of each entry, and takes the hashes of unchanged
// files from an earlier snapshot. It goes level by level, so that a limit costs the deepest.
func scan(ctx context.Context, root *os.Root, earlier snapshot) (snapshot, error) {
	now := snapshot{Entries: make(map[string]entry, len(earlier.Entries)), Unlisted: map[string]bool{}}
	settled := settledTest(root)
	for queue := []string{"."}; len(queue) > 0; queue = queue[1:] {
		if err := ctx.Err(); err != nil {
			return now, err
		}
		infos, whole := listFolder(root, queue[0], limits.entries-len(now.Entries))
		for _, info := range infos {
			name := path.Join(queue[0], info.Name())
			s, err := stateOf(root, name, info)
			if err != nil || len(name) > maxPathBytes {
				whole = false
				continue
			}
			if old := earlier.Entries[name]; old.Settled && old.State.Stamp == s.Stamp {
				s.Hash = old.State.Hash
			}
			if s.Kind != absent {
				now.Entries[name] = entry{s, s.Kind == regular && settled(info.Sys().(*syscall.Stat_t).Ctim)}
			}
			if s.Kind == folder {
				queue = append(queue, name)
			}
		}
		if !whole {
			now.Unlisted[queue[0]] = true
		}
	}
	return now, nil
}

func listFolder(root *os.Root, name string, limit int) (infos []os.FileInfo, whole bool) {
	dir, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, false
	}
	defer dir.Close()
	infos, err = dir.Readdir(limit + 1)
	return infos[:min(limit, len(infos))], len(infos) <= limit && (err == nil || errors.Is(err, io.EOF))
}

// settledTest returns a test for whether any further write is sure to change a ctime. A write in the same tick of the
// kernel's clock would not.
func settledTest(root *os.Root) func(ctime syscall.Timespec) bool {
	var system unix.Statfs_t
	var tick unix.Timespec
	// On tmpfs, a write through a mapping can leave the ctime as it was.
	usable := unix.Statfs(root.Name(), &system) == nil && system.Type != unix.TMPFS_MAGIC &&
		unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &tick) == nil
	return func(ctime syscall.Timespec) bool {
		if ctime.Nsec == 0 { // the file system counts in one or two seconds
			return usable && ctime.Nano()+int64(2*time.Second) < tick.Nano()
		}
		return usable && ctime.Nano() < tick.Nano()
	}
}

// covers reports whether the snapshot would have an entry for name if there had been one.
func (s snapshot) covers(name string) bool {
	for name != "." {
		name = path.Dir(name)
		if above, known := s.Entries[name]; known || name == "." {
			return above.State.Kind != folder && name != "." || !s.Unlisted[name]
		}
	}
	return true
}

// split returns the files that fit the limits for a snapshot, and the others. The smallest
// come first, so that a few large ones cannot crowd out many.
func (s snapshot) split() (within, beyond []string) {
	names := slices.SortedFunc(maps.Keys(s.Entries), func(a, b string) int {
		return cmp.Or(cmp.Compare(s.Entries[a].State.Size, s.Entries[b].State.Size), cmp.Compare(a, b))
	})
	var total int64
	for _, name := range names {
		file := s.Entries[name].State
		if file.Kind != regular {
			continue
		}
		if total += file.Size; file.Size > limits.file || total > limits.snapshot {
			beyond = append(beyond, name)
		} else {
			within = append(within, name)
		}
	}
	return within, beyond
}

// changesSince returns how the workspace differs from a snapshot, apart from the changes that
// others have announced in the watch's log.
func changesSince(root *os.Root, before snapshot, meanwhile []record) (changes []record, now snapshot, err error) {
	if before.Entries == nil {
		before.Entries = map[string]entry{}
	}
	sources := map[string]string{}
	for _, r := range meanwhile {
		if r.Path != "" && !r.Marked {
			before.Entries[string(r.Path)] = entry{State: r.After}
		}
		sources[string(r.Path)] = cmp.Or(sources[string(r.Path)], r.Source)
	}
	if now, err = scan(context.Background(), root, before); err != nil {
		return nil, now, err
	}
	for name := range before.Entries {
		if _, seen := now.Entries[name]; !seen && !now.covers(name) {
			s, err := lookAt(root, name)
			if err != nil { // it is behind a folder that cannot be read, and may well be unchanged
				s = before.Entries[name].State
			}
			now.Entries[name] = entry{State: s}
		}
	}
	within, _ := now.split()
	for _, name := range within {
		s, old := now.Entries[name].State, before.Entries[name].State
		if s.Hash == "" && (old.Hash != "" || old.Stamp != s.Stamp) {
			if hash, size, err := copyOut(io.Discard, root, name); err == nil { // or else its stamp identifies it
				s.Hash, s.Size = hash, size
				now.Entries[name] = entry{State: s}
			}
		}
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(before.Entries)), maps.Keys(now.Entries))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		old, known := before.Entries[name]
		if after := now.Entries[name].State; !old.State.same(after) && (known || before.covers(name)) {
			changes = append(changes, record{Path: rawName(name), Before: old.State, After: after, Source: cmp.Or(sources[name], sources[""])})
		}
	}
	return changes, now, nil
}
