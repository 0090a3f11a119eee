package undo

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"countersign/engine/internal/workspace"
)

// reserveFiles is how many more files the disk must have room for.
const reserveFiles = 10_000

// manyObjects is the number of new objects from which one sync of the file system is
// quicker than one of each.
const manyObjects = 64

// versions is one agent's kept files, locked against other goroutines and processes.
type versions struct {
	dir  string
	lock *os.File
	// used is the objects' size, which the file "used" remembers between two sweeps.
	used int64
	// fresh maps the hashes of objects that are not yet durable to their temporary files.
	fresh map[string]string
	swept bool
	// unlimited lifts the limit on the store's size, which must not keep a person from undoing.
	unlimited bool
}

var errFull = errors.New("there is no room to keep the present content")

func versionsIn(trash string) string { return filepath.Join(trash, "versions") }

func open(trash string) (*versions, error) {
	v := &versions{dir: versionsIn(trash), fresh: map[string]string{}}
	if err := v.makeFolders(); err != nil {
		return nil, versionsError(err)
	}
	lock, err := lockPath(v.dir, unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	v.lock, v.used = lock, usedIn(v.dir)
	return v, nil
}

func (v *versions) makeFolders() error {
	if _, err := os.Stat(v.path("watches")); err == nil {
		return nil
	}
	for _, name := range []string{"objects", "logs", "watches"} {
		if err := os.MkdirAll(v.path(name), 0o700); err != nil {
			return err
		}
	}
	for _, dir := range []string{v.dir, filepath.Dir(v.dir), filepath.Dir(filepath.Dir(v.dir))} {
		if err := syncPath(dir); err != nil {
			return err
		}
	}
	return nil
}

func (v *versions) close() {
	for _, temp := range v.fresh {
		_ = os.Remove(temp) // or else the next sweep does
	}
	v.lock.Close()
}

func (v *versions) path(parts ...string) string {
	return filepath.Join(append([]string{v.dir}, parts...)...)
}

// versionsError explains an error of the file system without the host's paths. It returns nil for nil.
func versionsError(err error) error {
	if err == nil {
		return nil
	}
	return workspace.Explain("the folder of kept versions", err)
}

func (v *versions) has(hash string) bool {
	if hash == "" || filepath.Base(hash) != hash {
		return false
	}
	_, err := os.Lstat(v.path("objects", hash))
	return err == nil || v.fresh[hash] != ""
}

// keep copies the file that s describes, unless its content is there already. The copy is
// durable after [versions.commit].
func (v *versions) keep(root *os.Root, name string, s state) (state, error) {
	if s.Kind != regular || v.has(s.Hash) {
		return s, nil
	}
	if s.Size > limits.file {
		return s, fmt.Errorf("it is over %d MiB, too large to keep", limits.file>>20)
	}
	if err := v.roomFor(s.Size); err != nil {
		return s, err
	}
	temp, err := os.CreateTemp(v.path("objects"), ".partial-")
	if err != nil {
		return s, versionsError(err)
	}
	hash, size, err := copyOut(temp, root, name)
	if err := cmp.Or(err, temp.Close()); err != nil {
		_ = os.Remove(temp.Name()) // or else the next sweep does
		return s, workspace.Explain(name, err)
	}
	if v.has(hash) {
		_ = os.Remove(temp.Name())
	} else {
		v.fresh[hash] = temp.Name()
		v.used += size
	}
	s.Hash, s.Size = hash, size
	return s, nil
}

// room returns how many more bytes can be kept.
func room(dir string, used int64) int64 {
	var disk unix.Statfs_t
	for unix.Statfs(dir, &disk) != nil { // the folder may not have been made yet
		if dir == filepath.Dir(dir) {
			return limits.store - used
		}
		dir = filepath.Dir(dir)
	}
	// Half of what sandboxed code leaves free, so that its files can be kept and it can still start to delete some.
	if disk.Files > 0 && disk.Ffree < min(reserveFiles, disk.Files/8) {
		return 0
	}
	return min(limits.store-used, int64(disk.Bavail)*disk.Bsize-min(limits.reserve, int64(disk.Blocks)*disk.Bsize/8))
}

func (v *versions) roomFor(size int64) error {
	used := v.used
	if v.unlimited {
		used = 0
	} else if size > limits.file/64 {
		// One large file that changes hourly must not take the room that small ones need.
		used += limits.store / 8
	}
	if size == 0 || size <= room(v.dir, used) {
		return nil
	}
	if used+size > limits.store {
		return fmt.Errorf("%w: the agent's kept versions are at or near their limit of %d MiB; ask the operator to shorten retention.trash or to empty the trash",
			errFull, limits.store>>20)
	}
	return fmt.Errorf("%w: the disk is nearly full; ask the operator to free some room", errFull)
}

// makeRoom drops unused objects if size does not fit. Call it before keeping anything, as
// that includes objects that no log names yet.
func (v *versions) makeRoom(size int64) error {
	if v.swept || size == 0 || size <= room(v.dir, v.used) {
		return nil
	}
	v.swept = true
	_, err := v.sweep(time.Time{}) // retention alone drops by age, as the clock may be wrong
	return err
}

// commit makes the new objects durable. An object gets its final name only after its content is on disk, so any object
// that has a name is whole.
func (v *versions) commit() error {
	if len(v.fresh) == 0 {
		return nil
	}
	together := len(v.fresh) >= manyObjects && unix.Syncfs(int(v.lock.Fd())) == nil
	for hash, temp := range v.fresh {
		if !together {
			if err := syncPath(temp); err != nil {
				return versionsError(err)
			}
		}
		if err := os.Rename(temp, v.path("objects", hash)); err != nil {
			return versionsError(err)
		}
		delete(v.fresh, hash)
	}
	v.saveUsed()
	return versionsError(syncPath(v.path("objects")))
}

func (v *versions) saveUsed() {
	_ = os.WriteFile(v.path("used"), strconv.AppendInt(nil, v.used, 10), 0o600) // the next sweep counts again
}

func usedIn(dir string) (total int64) {
	text, _ := os.ReadFile(filepath.Join(dir, "used")) // without it, the objects are counted
	if used, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return used
	}
	objects, _ := os.ReadDir(filepath.Join(dir, "objects")) // a missing folder holds nothing
	for _, object := range objects {
		if info, err := object.Info(); err == nil {
			total += info.Size()
		}
	}
	return total
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// EINVAL means that the file system has no way to sync a folder.
	if err := file.Sync(); err != nil && !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}

// lockPath opens a file or folder and takes a flock on it. Closing the result releases the lock.
func lockPath(path string, how int) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, versionsError(err)
	}
	for {
		err := unix.Flock(int(file.Fd()), how)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, unix.EINTR) {
			file.Close()
			return nil, versionsError(err)
		}
	}
}

func removeIfThere(path string) error {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return versionsError(err)
	}
	return nil
}
