package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"countersign/store"
	"countersign/store/text"
)

// KeyFile holds the random key by which an agent is recognised under any name. In a folder
// that was copied from another agent's, that agent's key follows on a second line.
const KeyFile = ".id"

const maxKeyFileBytes = 1 << 10

// A Folder is what tells one agent from another, apart from its name.
type Folder struct {
	// Key and CopyOf are the lines of the [KeyFile]. They are empty without one.
	Key, CopyOf string
	// Inode is the directory's number and time of birth, which a rename keeps and a copy does
	// not. It is empty on a file system without such times, as a number alone is used again.
	Inode string
}

// ReadFolder reads the identity of the folder dir.
func ReadFolder(dir string) (Folder, error) {
	inode, err := inodeOf(dir)
	if err != nil {
		return Folder{}, err
	}
	content, err := text.ReadFile(filepath.Join(dir, KeyFile), maxKeyFileBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Folder{}, err
	}
	lines := append(strings.Fields(content), "", "")
	return Folder{Key: lines[0], CopyOf: lines[1], Inode: inode}, nil
}

func inodeOf(dir string) (string, error) {
	var s unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, dir, 0, unix.STATX_INO|unix.STATX_BTIME, &s) != nil {
		// The folder is missing, or a container does not allow statx.
		_, err := os.Stat(dir)
		return "", err
	}
	if s.Mask&unix.STATX_BTIME == 0 || s.Btime.Sec == 0 {
		return "", nil
	}
	return fmt.Sprintf("%d@%d.%09d", s.Ino, s.Btime.Sec, s.Btime.Nsec), nil
}

// Write replaces the [KeyFile] in dir.
func (f Folder) Write(dir string) error {
	return store.WriteFile(filepath.Join(dir, KeyFile), []byte(strings.TrimSpace(f.Key+"\n"+f.CopyOf)+"\n"))
}

// Same reports whether two readings under one name are of one agent.
func (f Folder) Same(other Folder) bool {
	return f.Inode != "" && f.Inode == other.Inode || f.Key == other.Key
}

// Key returns what the agent keeps when it is renamed. Without a [KeyFile] it is its id.
func (a *Agent) Key() string {
	if a.Folder == nil || a.Folder.Key == "" {
		return a.ID
	}
	return a.Folder.Key
}

// Moved reports whether the agent's folder has been renamed, removed or replaced since it was
// loaded. Its paths then lead nowhere, or to another agent's files.
func (a *Agent) Moved() bool {
	if a.Folder == nil {
		return false
	}
	now, err := ReadFolder(a.Dir)
	return err != nil || !a.Folder.Same(now)
}

// An Entry is a folder among the agents.
type Entry struct {
	ID, Dir string
	Folder
}

// Entries lists the agents' folders in dir without reading their settings. With an error, it
// still returns those that are right.
func Entries(dir string) ([]Entry, error) {
	entries, errs := readEntries(dir)
	return entries, errors.Join(errs...)
}

func readEntries(dir string) (entries []Entry, errs []error) {
	listed, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, []error{err}
	}
	taken := map[string]bool{}
	for _, each := range listed {
		path := filepath.Join(dir, each.Name())
		if strings.HasPrefix(each.Name(), ".") {
			continue
		}
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			if strings.EqualFold(filepath.Ext(path), ".toml") {
				err := fmt.Errorf("%s: an agent is a folder; move this file to %s", path, filepath.Join(dir, "NAME", "agent.toml"))
				errs = append(errs, folderError{err, each.Name()})
			}
			continue
		}
		entry, err := readEntry(path)
		if err == nil && taken[entry.ID] {
			err = fmt.Errorf("%s: another folder has the same name in different letter case; rename one", path)
		}
		if err != nil {
			errs = append(errs, folderError{err, each.Name()})
			continue
		}
		entries, taken[entry.ID] = append(entries, entry), true
	}
	return entries, errs
}

func readEntry(dir string) (Entry, error) {
	id := strings.ToLower(filepath.Base(dir))
	if !validID.MatchString(id) {
		return Entry{}, fmt.Errorf("%s: an agent's folder is named with up to 32 letters, digits, - and _; rename it", dir)
	}
	folder, err := ReadFolder(dir)
	return Entry{ID: id, Dir: dir, Folder: folder}, err
}
