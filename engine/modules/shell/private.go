package shell

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"countersign/engine/internal/workspace"
	"countersign/engine/modules/shell/shellscan"
)

const privateBlocked = "The person's own uploads are not at " + workspace.PrivateUploads + " for this command, as a file or link is in the way. " +
	"Remove that, or use the file tools."

// asksForPrivate reports whether the person has uploads, and the call or a script that it runs
// names their folder. Other code goes without, so that `tar cf all.tar .` publishes none of them.
func (j *job) asksForPrivate(ctx context.Context) (bool, error) {
	if !workspace.HasFiles(j.Private) {
		return false, nil
	}
	names := func(text string) bool { return strings.Contains(text, workspace.Uploads) }
	if names(string(j.Args)) || names(j.script.Content) {
		return true, nil
	}
	report, err := j.scan(ctx)
	return slices.ContainsFunc(report.Files, func(f *shellscan.File) bool { return names(f.Text) }), err
}

// privateMount returns where the person's uploads go in the workspace. It returns nil if there
// are none, or if anything but a folder is there: mounting through a link that code has made
// would put them over other files.
func (j *job) privateMount() map[string]string {
	if !j.hasPrivate {
		return nil
	}
	folder, err := workspace.Open(j.spec.Workspace)
	if err != nil {
		return nil
	}
	defer folder.Close()
	uploads, err := folder.Resolve(workspace.Uploads)
	if err != nil {
		return nil
	}
	name := filepath.Join(uploads, filepath.Base(workspace.PrivateUploads))
	if info, err := folder.Root().Lstat(name); err == nil && info.IsDir() || errors.Is(err, fs.ErrNotExist) {
		return map[string]string{name: j.Private}
	}
	return nil
}

// makeMountPoints leaves its empty folders in the workspace, as another call may be using them.
func (j *job) makeMountPoints() error {
	folder, err := workspace.Open(j.spec.Workspace)
	if err != nil {
		return err
	}
	defer folder.Close()
	for name := range j.spec.Mounts {
		if err := folder.Root().MkdirAll(name, 0o700); err != nil {
			return errors.New("the folder " + workspace.PrivateUploads + " could not be made in the workspace; tell the operator")
		}
	}
	return nil
}
