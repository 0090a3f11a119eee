// Package workspace confines file access to one folder.
//
// No path, symlink or hard link leads out of the folder. Only regular files are opened,
// and no open blocks. A write is atomic and on disk before it returns. What the package
// creates is private to the user. Its errors are fit for a model: they name no host path.
package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"countersign/engine/tool"
	"countersign/store/text"
)

const (
	folderMode fs.FileMode = 0o700
	// PrivateMode is the mode of a new file.
	PrivateMode fs.FileMode = 0o600

	maxPathBytes = 1024
	maxLinks     = 16
)

// ErrTooLarge marks a file that is over the caller's limit.
var ErrTooLarge = errors.New("the file is too large")

var errOutside = tool.Boundary("the path leads outside the workspace; use a relative path inside it")

// locks maps a folder's real path to its *sync.Mutex. It grows with the number of agents.
var locks sync.Map

// A Folder is an open workspace. Its methods take names that came from [Folder.Resolve].
// They stay confined with any other name, but may then not act on the file of that name.
type Folder struct {
	root *os.Root
}

// Open opens the folder dir, which may be a symlink, and creates it if it is missing.
func Open(dir string) (*Folder, error) {
	root, err := openRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("the agent's folder cannot be opened (%w); tell the operator", cause(err))
	}
	return &Folder{root: root}, nil
}

func openRoot(dir string) (*os.Root, error) {
	// Creating a missing agent folder would bring back an agent that was just renamed or removed.
	for above := filepath.Dir(dir); isMissing(above); above = filepath.Dir(above) {
		if filepath.Base(filepath.Dir(above)) == "agents" {
			return nil, errors.New("it has been moved or removed")
		}
	}
	if err := os.MkdirAll(dir, folderMode); err != nil {
		if errors.Is(err, fs.ErrExist) {
			// Creating the target would hide a disk that is not mounted.
			return nil, errors.New("it is a symlink to a folder that is missing")
		}
		return nil, err
	}
	target, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	return os.OpenRoot(target)
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path)
}

// Close releases the folder.
func (f *Folder) Close() error { return f.root.Close() }

// Lock excludes this process's other holders of the same folder, under whatever path
// they opened it, so that a check and the write that depends on it are one step.
func (f *Folder) Lock() (unlock func()) {
	stored, _ := locks.LoadOrStore(f.root.Name(), new(sync.Mutex))
	mu := stored.(*sync.Mutex)
	mu.Lock()
	return mu.Unlock
}

// Resolve returns the name that path stands for, relative to the folder, free of
// symlinks and spelled as it is stored. Its last parts need not exist. The folder itself is ".".
func (f *Folder) Resolve(path string) (string, error) {
	switch {
	case len(path) > maxPathBytes:
		return "", fmt.Errorf("the path is longer than %d bytes; use a shorter one", maxPathBytes)
	case strings.ContainsRune(path, 0):
		return "", errors.New("the path has a NUL character; leave it out")
	case filepath.IsAbs(path):
		return "", errOutside
	}
	name, rest := ".", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(name, rest[0])
		rest = rest[1:]
		if !filepath.IsLocal(next) {
			return "", errOutside
		}
		target, err := f.root.Readlink(next)
		switch {
		case errors.Is(err, syscall.EINVAL), errors.Is(err, fs.ErrNotExist): // not a symlink
			if name, err = asStored(f.root.FS(), next); err != nil {
				return "", err
			}
		case err != nil:
			return "", Explain(next, err)
		case filepath.IsAbs(target):
			return "", errOutside
		case links == maxLinks:
			return "", fmt.Errorf("%s goes through more than %d symlinks; use the file's own path", Show(path), maxLinks)
		default:
			links++
			rest = append(strings.Split(target, "/"), rest...)
		}
	}
	return name, nil
}

// Show returns name for use in one line of text, quoted if any of it would not be seen.
func Show(name string) string {
	hidden := strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsPrint(r) })
	if hidden || name == "" || name != strings.TrimSpace(name) || !utf8.ValidString(name) {
		return strconv.Quote(name)
	}
	return name
}

// Explain turns a system error about name into one that holds no path of the host.
func Explain(name string, err error) error {
	if errors.Is(err, syscall.ENOTDIR) {
		return fmt.Errorf("%s: a part of this path is a file where a folder is needed; use another path", Show(name))
	}
	return fmt.Errorf("%s: %w", Show(name), cause(err))
}

// cause strips the host paths that package os puts in its errors.
func cause(err error) error {
	for {
		if e, ok := errors.AsType[*fs.PathError](err); ok {
			err = e.Err
		} else if e, ok := errors.AsType[*os.LinkError](err); ok {
			err = e.Err
		} else {
			return err
		}
	}
}

// Root returns the folder's handle, for code that must see folders and symlinks as they are.
// It is confined too, but its errors need [Explain].
func (f *Folder) Root() *os.Root { return f.root }

// maxSearched is how many entries of a folder are searched for the spelling of a name.
const maxSearched = 200_000

// asStored returns name with its last part spelled as its folder stores it. On a file system that
// ignores letter case, another spelling would otherwise escape the file's taint mark.
func asStored(in fs.FS, name string) (string, error) {
	folder, base := path.Dir(name), path.Base(name)
	if !hasTwin(in, folder, base) {
		return name, nil
	}
	dir, err := in.Open(folder)
	if err != nil {
		return "", Explain(folder, err)
	}
	defer dir.Close()
	entries, err := dir.(fs.ReadDirFile).ReadDir(maxSearched + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", Explain(folder, err)
	}
	stored, folded := base, text.Fold(base)
	for _, entry := range entries {
		if entry.Name() == base {
			return name, nil
		}
		if text.Fold(entry.Name()) == folded {
			stored = entry.Name()
		}
	}
	if len(entries) > maxSearched && stored == base {
		return "", fmt.Errorf("%s has over %d entries, too many to search for a name; ask the operator to split it", Show(folder), maxSearched)
	}
	return path.Join(folder, stored), nil
}

// hasTwin reports whether base exists, and another spelling of it does too.
func hasTwin(in fs.FS, folder, base string) bool {
	exists := func(base string) bool {
		_, err := fs.Lstat(in, path.Join(folder, base))
		return err == nil
	}
	otherCase := strings.Map(func(r rune) rune {
		if unicode.IsUpper(r) {
			return unicode.ToLower(r)
		}
		return unicode.ToUpper(r)
	}, base)
	for _, twin := range []string{otherCase, norm.NFC.String(base), norm.NFD.String(base)} {
		if twin != base && exists(twin) {
			return exists(base)
		}
	}
	return false
}
