// Package taskfile reads task files: Markdown with front matter, as people type it.
//
// A file is either read whole or wrong. An unknown key, name or zone is never guessed,
// and nothing in the folder that looks like a task is passed over in silence. An error
// is a [refusal.Error] that names the path, the line, the cause and the way out.
//
// This package is not part of the promised API and may change.
package taskfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	maxFileBytes = 512 << 10 // room for the longest text as UTF-16
	maxEntries   = 5000
)

// A Context is what a file's values are read against.
type Context struct {
	Names taskboard.Names
	// Zone is for a file without a timezone. Nil means UTC.
	Zone *time.Location
	// DefaultAgent is for a file without an assignee.
	DefaultAgent string
	// CheckCall refuses a call that no runbook takes. Nil accepts any.
	CheckCall func(taskboard.RunbookCall) error
	// FindCalendar is asked whether the file's calendar exists, and ever allows its times. Nil accepts any.
	FindCalendar taskboard.FindCalendar
	// AnyNames accepts any well-formed agent, person and channel, to check a file without a home.
	AnyNames bool
}

// ErrReported is for [Context.FindCalendar] to say that a calendar's fault is reported elsewhere, and leaves the file valid.
var ErrReported = errors.New("the calendar's fault is reported elsewhere")

// A File is a task's file as it was read. If Err is set, Spec is empty and ID may not be a valid id.
type File struct {
	ID, Path string
	Spec     taskboard.Spec
	Err      error

	lines map[string]int // by key
}

// Blame gives an error the file's path, and the line of the key if the file has that key.
func (f File) Blame(key string, err error) error { return f.blameLine(f.lines[key], err) }

func (f File) blameLine(line int, err error) error {
	switch {
	case err == nil:
		return nil
	case line == 0:
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	return fmt.Errorf("%s:%d: %w", f.Path, line, err)
}

var (
	// A task's name ends in .md. The other endings are near misses.
	taskName = text.Pattern(`(?i)^(.*?)(\.md|\.md\.(?:txt|rtf|docx?)|\.markdown|\.mdown|\.mkd|\.mdx|\.md[. ]+)$`)
	// leftover matches dotfiles and editors' backup, swap and lock files.
	leftover = text.Pattern(`(?i)^(\.|~|#.*#$)|(~|\.(bak|backup|old|orig|rej|save(\.\d+)?|sw[a-p]|tmp|temp|lock|dpkg-\w+)|___jb_\w+___)$`)
)

// fileAt returns a File that has only its path and its id.
func fileAt(path string) File {
	name := filepath.Base(path)
	id := strings.TrimSuffix(name, filepath.Ext(name))
	if match := taskName().FindStringSubmatch(name); match != nil {
		id = match[1]
	}
	return File{ID: strings.ToLower(id), Path: path}
}

func endsInMD(path string) bool { return strings.EqualFold(filepath.Ext(path), ".md") }

// Read reads one task's file.
func Read(path string, c Context) File {
	f := fileAt(path)
	if !endsInMD(path) {
		f.Err = f.Blame("", refusal.Errorf("a task's file must end in .md; rename it to %s.md, or move it out of the folder", f.ID))
		return f
	}
	text, err := text.ReadFile(path, maxFileBytes)
	var unreadable *fs.PathError
	switch {
	case errors.As(err, &unreadable):
		f.Err = f.Blame("", fmt.Errorf("%w (%w); check its name, its permissions and, if it is a link, its target",
			refusal.Error("the file cannot be read"), unreadable.Err))
	case err != nil:
		f.Err = refusal.Error(err.Error())
	default:
		f.Err = cmp.Or(f.Blame("", taskboard.CheckFileID(f.ID)), f.parse(text, c))
	}
	if f.Err != nil {
		f.Spec = taskboard.Spec{}
	}
	return f
}

// ReadDir reads the tasks in a folder, and returns one File for each id, sorted by id.
// It fails only if the folder cannot be listed whole, so that a task which is absent
// from the result has been removed.
func ReadDir(dir string, c Context) ([]File, error) {
	names, err := list(dir)
	if err != nil {
		return nil, fmt.Errorf("read the folder of tasks: %w", err)
	}
	var files []File
	index := map[string]int{}
	for _, name := range names {
		path := filepath.Join(dir, name)
		if !looksLikeTask(path) {
			continue
		}
		f := Read(path, c)
		i, taken := index[f.ID]
		if !taken {
			index[f.ID] = len(files)
			files = append(files, f)
			continue
		}
		first := fileAt(files[i].Path)
		first.Err = first.Blame("", refusal.Errorf("this file and %s would both be the task %s; rename or remove one", name, f.ID))
		files[i] = first
	}
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.ID, b.ID) })
	return files, nil
}

func list(dir string) ([]string, error) {
	// With the separator, opening a named pipe fails instead of waiting.
	folder, err := os.Open(filepath.Clean(dir) + string(filepath.Separator))
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	var names []string
	for len(names) <= maxEntries {
		more, err := folder.Readdirnames(maxEntries)
		if errors.Is(err, io.EOF) {
			slices.Sort(names)
			return names, nil
		}
		if err != nil {
			return nil, err
		}
		names = append(names, more...)
	}
	return nil, refusal.Errorf("%s holds more than %d files; move those of finished tasks elsewhere", dir, maxEntries)
}

func looksLikeTask(path string) bool {
	name := filepath.Base(path)
	if leftover().MatchString(name) {
		return false
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return false
	}
	if taskName().MatchString(name) && fileAt(path).ID != "readme" {
		return true
	}
	text, err := text.ReadFile(path, maxFileBytes)
	if err != nil {
		return endsInMD(name)
	}
	return opening(strings.Split(text, "\n")) >= 0 || !taskName().MatchString(name) && taskKey.MatchString(text)
}

// taskKey finds a task that was written without its fences, such as x.yaml.
var taskKey = regexp.MustCompile(`(?im)^(assignee|schedule) *:`)
