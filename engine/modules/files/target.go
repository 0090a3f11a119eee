package files

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"countersign/engine/internal/diff"
	"countersign/engine/internal/undo"
	"countersign/engine/internal/workspace"
	"countersign/store/scrub"
	"countersign/store/text"
)

const hashPrefix = "sha256:"

// A target is the file that a call would change, as it is now.
type target struct {
	place
	work   undo.Work
	label  string // name for people, with the path that led to it
	exists bool
	mode   fs.FileMode
	size   int64
	hash   string
	// content is the whole file, unless size is over maxTextBytes.
	content []byte
}

func inspect(at place, path string) (target, error) {
	t := target{place: at, label: at.shown(), mode: workspace.PrivateMode, hash: "absent"}
	if at.path() != filepath.Clean(path) {
		t.label += ", reached through " + workspace.Show(path)
	}
	file, info, err := at.folder.OpenFile(at.name)
	if errors.Is(err, fs.ErrNotExist) {
		return t, nil
	}
	if err != nil {
		return target{}, err
	}
	defer file.Close()
	if info.Size() > maxFileBytes {
		return target{}, fmt.Errorf("%s is over %d MiB, too large to change or delete; ask the operator", at.shown(), maxFileBytes>>20)
	}
	hash := sha256.New()
	var rest int64
	if t.content, err = io.ReadAll(io.LimitReader(io.TeeReader(file, hash), maxTextBytes)); err == nil {
		rest, err = io.Copy(hash, workspace.Limit(file, maxFileBytes))
	}
	if err != nil {
		return target{}, fmt.Errorf("%s: %w", at.shown(), err)
	}
	t.exists, t.mode, t.size = true, info.Mode().Perm(), int64(len(t.content))+rest
	t.hash = fmt.Sprintf("%s%x", hashPrefix, hash.Sum(nil))
	return t, nil
}

// state includes the name, since a symlink can be turned to another file with the same content.
func (t target) state() string { return fmt.Sprintf("%s %q", t.hash, t.path()) }

// marked returns the source of any foreign text that the file is marked with.
func (t target) marked() (string, error) {
	if t.private { // all that is there is foreign without a mark
		return "", nil
	}
	return t.work.Marks.Source(t.name)
}

func (t target) isText() bool { return t.size <= maxTextBytes && !isBinary(t.content) }

func (t target) mustExist() error {
	if t.exists {
		return nil
	}
	return hintList(fmt.Errorf("%s: %w", t.shown(), fs.ErrNotExist))
}

// put gives the file new content and keeps its mode.
func (t target) put(content string) error {
	if t.exists {
		return t.folder.Replace(t.name, strings.NewReader(content), t.mode)
	}
	return t.folder.Create(t.name, strings.NewReader(content), t.mode)
}

// diff shows the change from the file's content to after.
func (t target) diff(s *scrub.Scrubber, after string, deleted bool) string {
	from, to := workspace.Show("a/"+t.name), workspace.Show("b/"+t.name)
	if !t.exists {
		from = "/dev/null"
	}
	if deleted {
		to = "/dev/null"
	}
	var note, before string
	if t.isText() {
		before = string(t.content)
	} else {
		note = fmt.Sprintf("[The present content (%s) is binary or too large to show. All of it goes.]\n", size(t.size))
	}
	whole := diff.Masked(s.Scrub, from, to, before, after)
	if len(whole) <= maxDiffBytes {
		return note + whole
	}
	shown := text.Clip(whole, maxDiffBytes)
	return fmt.Sprintf("%s%s\n[The diff is cut here: %s more.]\n", note, shown, size(int64(len(whole)-len(shown))))
}
