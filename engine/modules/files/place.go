package files

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"countersign/engine/internal/diff"
	"countersign/engine/internal/undo"
	"countersign/engine/internal/workspace"
	"countersign/engine/tool"
	"countersign/store/scrub"
	"countersign/store/text"
)

// A place is where a path leads: into the workspace, or into the private folder of the
// person whose direct chat the call comes from.
type place struct {
	folder *workspace.Folder
	// name is relative to the folder, and free of symlinks.
	name    string
	private bool
}

// locate resolves a path. The caller closes the place's folder.
func locate(c tool.Call, given string) (place, error) {
	shared, err := resolveIn(c.Workspace, given)
	if c.Private == "" {
		return shared, err
	}
	inner, private := underPrivate(filepath.Clean(given))
	if !private && err == nil { // a symlink may lead there
		inner, private = underPrivate(shared.name)
	}
	if !private {
		return shared, err
	}
	own, ownErr := resolveIn(c.Private, inner)
	own.private = true
	if err != nil {
		return own, ownErr
	}
	// A workspace may hold files of its own at that path, which stay within reach.
	if ownErr == nil && !own.exists() && shared.exists() {
		own.folder.Close()
		return shared, nil
	}
	shared.folder.Close()
	return own, ownErr
}

func resolveIn(dir, given string) (place, error) {
	folder, err := workspace.Open(dir)
	if err != nil {
		return place{}, err
	}
	name, err := folder.Resolve(given)
	if err != nil {
		folder.Close()
		return place{}, err
	}
	return place{folder: folder, name: name}, nil
}

// underPrivate returns the part of name below [workspace.PrivateUploads], if it is there.
func underPrivate(name string) (inner string, private bool) {
	inner, private = strings.CutPrefix(name+"/", workspace.PrivateUploads+"/")
	return path.Clean(inner), private
}

// path is the name by which the agent knows the place.
func (p place) path() string {
	if p.private {
		return path.Join(workspace.PrivateUploads, p.name)
	}
	return p.name
}

func (p place) shown() string { return workspace.Show(p.path()) }

func (p place) exists() bool {
	_, err := p.folder.Root().Lstat(p.name)
	return err == nil
}

// source returns the path if it is among people's uploads, whose names and contents are foreign text, and otherwise "".
func (p place) source() string {
	if p.private {
		return p.shown()
	}
	if uploads, err := p.folder.Resolve(workspace.Uploads); err == nil && strings.HasPrefix(p.name+"/", uploads+"/") {
		return p.shown()
	}
	return ""
}

// trash returns the folder that a file goes to when it is deleted here.
func (p place) trash(c tool.Call) string {
	if p.private {
		return privateTrash(c.Trash, filepath.Base(c.Private))
	}
	return c.Trash
}

func privateTrash(trash, person string) string { return filepath.Join(trash, "private", person) }

// mayCreate refuses a new shared file that would look like a private one.
func (p place) mayCreate() error {
	if _, looksPrivate := underPrivate(p.name); looksPrivate && !p.private {
		return fmt.Errorf("%s/ is there only in a person's direct chat; use another folder", workspace.PrivateUploads)
	}
	return nil
}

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

// state identifies the file's content for a precondition. It includes the name, since a symlink can be turned to
// another file with the same content.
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
