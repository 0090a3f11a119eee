package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"countersign/engine/internal/workspace"
	"countersign/engine/tool"
)

func list(_ context.Context, c tool.Call, args readArgs) (tool.Result, error) {
	at, err := locate(c, args.Path)
	if err != nil {
		return tool.Result{}, err
	}
	defer at.folder.Close()
	entries, more, err := at.folder.List(at.name, maxListed)
	toPrivate := stepToPrivate(c, at)
	if err != nil && (toPrivate == "" || !errors.Is(err, fs.ErrNotExist)) {
		return tool.Result{}, hintList(err)
	}
	var text strings.Builder
	if toPrivate != "" && !slices.ContainsFunc(entries, func(e fs.FileInfo) bool { return e.Name() == toPrivate }) {
		text.WriteString(toPrivate + "/\n")
	} else if len(entries) == 0 {
		return tool.Result{Text: "[The folder is empty.]"}, nil
	}
	shown := 0
	for ; shown < len(entries) && text.Len() < pageBytes; shown++ {
		text.WriteString(describe(entries[shown]) + "\n")
	}
	if more || shown < len(entries) {
		fmt.Fprintf(&text, "[Only %d entries are shown. The others can still be used by name.]", shown)
	}
	return tool.Result{Text: text.String(), Source: at.source()}, nil
}

// stepToPrivate returns the entry of a folder that leads to the call's private files, or "".
// The workspace need not have it.
func stepToPrivate(c tool.Call, at place) string {
	switch {
	case at.private || at.name != "." && at.name != workspace.Uploads || !workspace.HasFiles(c.Private):
		return ""
	case at.name == ".":
		return workspace.Uploads
	}
	return path.Base(workspace.PrivateUploads)
}

func describe(entry fs.FileInfo) string {
	name := workspace.Show(entry.Name())
	switch {
	case entry.IsDir():
		return name + "/"
	case entry.Mode().IsRegular():
		return name + " (" + size(entry.Size()) + ")"
	case entry.Mode()&fs.ModeSymlink != 0:
		return name + " (symlink)"
	default:
		return name + " (not a regular file)"
	}
}
