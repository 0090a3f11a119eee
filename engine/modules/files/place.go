package files

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"countersign/engine/internal/workspace"
	"countersign/engine/tool"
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

// source names what people have sent, whose names and contents are foreign text.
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
