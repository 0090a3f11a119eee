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
	"countersign/engine/internal/workspace"
	"countersign/store/scrub"
	"countersign/store/words"
)

// A target is the file that a call would change, as it is now.
type target struct {
	folder *workspace.Folder
	name   string // free of symlinks
	label  string // name for people, with the path that led to it
	exists bool
	mode   fs.FileMode
	size   int64
	hash   string
	// content is the whole file, unless size is over maxTextBytes.
	content []byte
}

func inspect(folder *workspace.Folder, path string) (target, error) {
	if path == "" || strings.HasSuffix(path, "/") {
		return target{}, errors.New("path must name a file; file_list shows what exists")
	}
	name, err := folder.Resolve(path)
	if err != nil {
		return target{}, err
	}
	t := target{folder: folder, name: name, label: workspace.Show(name), mode: workspace.PrivateMode, hash: "absent"}
	if name != filepath.Clean(path) {
		t.label += ", reached through " + workspace.Show(path)
	}
	file, info, err := folder.OpenFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return t, nil
	}
	if err != nil {
		return target{}, err
	}
	defer file.Close()
	if info.Size() > maxFileBytes {
		return target{}, fmt.Errorf("%s is over %d MiB, too large to change or delete; ask the operator", workspace.Show(name), maxFileBytes>>20)
	}
	hash := sha256.New()
	var rest int64
	if t.content, err = io.ReadAll(io.LimitReader(io.TeeReader(file, hash), maxTextBytes)); err == nil {
		rest, err = io.Copy(hash, workspace.Limit(file, maxFileBytes))
	}
	if err != nil {
		return target{}, fmt.Errorf("%s: %w", workspace.Show(name), err)
	}
	t.exists, t.mode, t.size = true, info.Mode().Perm(), int64(len(t.content))+rest
	t.hash = fmt.Sprintf("sha256:%x", hash.Sum(nil))
	return t, nil
}

// state includes the name, since a symlink can be turned to another file with the same content.
func (t target) state() string { return fmt.Sprintf("%s %q", t.hash, t.name) }

func (t target) isText() bool { return t.size <= maxTextBytes && !isBinary(t.content) }

func (t target) mustExist() error {
	if t.exists {
		return nil
	}
	return hintList(fmt.Errorf("%s: %w", workspace.Show(t.name), fs.ErrNotExist))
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
	shown := words.Clip(whole, maxDiffBytes)
	return fmt.Sprintf("%s%s\n[The diff is cut here: %s more.]\n", note, shown, size(int64(len(whole)-len(shown))))
}
