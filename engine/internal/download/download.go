// Package download puts a file from the web into a workspace: marked as foreign, logged for undo, and never over another file.
package download

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"countersign/engine/agent"
	"countersign/engine/internal/filequeue"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/undo"
	"countersign/engine/internal/workspace"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/text"
)

// MaxBytes limits one download.
const MaxBytes = 100 << 20

// ErrExists is wrapped by the error for a path that is taken.
var ErrExists = errors.New("a download never overwrites; use another name, or delete it first")

// Files returns the [tool.Files] of a call that saves a download at that path.
func Files(c tool.Call, path string) tool.Files {
	at, err := workspace.Locate(c, path)
	if err != nil {
		return tool.Files{Reads: taint.Symlinks} // the error may quote a link's target
	}
	defer at.Folder.Close()
	// A private file is foreign without a mark, and a mark would show its name to others.
	return tool.Files{Path: at.Path(), Writes: !at.Private}
}

// Vacant returns where a path leads, if a download may be saved there. The caller closes the place's folder.
func Vacant(c tool.Call, path string) (workspace.Place, error) {
	at, err := workspace.Locate(c, path)
	if err != nil {
		return at, err
	}
	if at.Exists() {
		err = fmt.Errorf("%s exists, and %w", at.Shown(), ErrExists)
	} else {
		err = at.MayCreate()
	}
	if err != nil {
		at.Folder.Close()
	}
	return at, err
}

// Identity tells apart the private places of two people, which have the same path.
func Identity(c tool.Call, at workspace.Place) string {
	if at.Private {
		return fmt.Sprintf("%q of %s", at.Path(), filepath.Base(c.Private))
	}
	return fmt.Sprintf("%q", at.Path())
}

// CheckRoom keeps downloads from filling a disk that the database may be on.
func CheckRoom(folders ...string) error {
	const needed = 4 * MaxBytes
	for _, folder := range folders {
		var disk unix.Statfs_t
		if unix.Statfs(folder, &disk) == nil && disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < needed {
			return fmt.Errorf("nothing was saved, as the disk has under %d MiB free; ask the operator to make room", needed>>20)
		}
	}
	return nil
}

// Scratch returns a file for what is to be saved at path, if the disk has room. It has no name, so nothing
// reads it before it is marked, and a crash leaves nothing behind. The caller closes it.
func Scratch(c tool.Call, path string) (*os.File, error) {
	dir := filepath.Dir(c.Trash)
	if err := CheckRoom(dir, c.Workspace); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, ".download-*")
	if err != nil {
		return nil, workspace.Explain(path, err)
	}
	if err := os.Remove(file.Name()); err != nil {
		file.Close()
		return nil, workspace.Explain(path, err)
	}
	return file, nil
}

// A File has been downloaded, and is not yet in the workspace.
type File struct {
	// Path must still lead to the place whose [Identity] is Planned.
	Path, Planned string
	Content       *os.File
	Source        string
}

// Save stores the file for a call, and says so in a sentence. It waits for any command that is running the workspace's files.
func (f File) Save(ctx context.Context, db *store.DB, agents *agent.Registry, c tool.Call) (string, error) {
	placing := tool.Tool{
		Files: func(c tool.Call) tool.Files { return Files(c, f.Path) },
		Run: func(ctx context.Context, c tool.Call) (tool.Result, error) {
			work, err := undo.For(ctx, db, agents, c)
			if err != nil {
				return tool.Result{}, err
			}
			return f.place(c, work)
		},
	}
	result, err := filequeue.Guard(tool.Set{Tools: []tool.Tool{placing}}).Tools[0].Run(ctx, c)
	return result.Text, err
}

func (f File) place(c tool.Call, work undo.Work) (tool.Result, error) {
	hash := sha256.New()
	size, err := io.Copy(hash, io.NewSectionReader(f.Content, 0, MaxBytes))
	if err != nil {
		return tool.Result{}, workspace.Explain(f.Path, err)
	}
	at, err := Vacant(c, f.Path)
	if err != nil {
		return tool.Result{}, err
	}
	defer at.Folder.Close()
	defer at.Folder.Lock()()
	stale := fmt.Errorf("%s has changed since the call was made, so nothing was saved; make a new call", workspace.Show(f.Path))
	if Identity(c, at) != f.Planned {
		return tool.Result{}, stale
	}
	edit := undo.Edit{
		Folder: at.Folder, Private: at.Private, Name: at.Name, To: fmt.Sprintf("%x", hash.Sum(nil)), Mode: workspace.PrivateMode, Size: size, ToSource: f.Source,
	}
	err = work.Change(edit, func() error { return at.Folder.Create(at.Name, io.NewSectionReader(f.Content, 0, size), edit.Mode) })
	if errors.Is(err, undo.ErrChanged) {
		return tool.Result{}, stale
	}
	if err != nil {
		return tool.Result{}, err
	}
	return tool.Result{Text: fmt.Sprintf("Saved %s (%s).", at.Shown(), text.Count(int(size), "byte"))}, nil
}
