package sql

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"countersign/engine/internal/writable"
	"countersign/engine/modules/sql/internal/client"
)

// dataFolder is the one folder in the home that may hold databases. All others are Countersign's own.
const dataFolder = "data"

// path resolves a path in a URL as the core resolves those in the settings.
func (d Database) path(path string) string {
	if rest, found := strings.CutPrefix(path, "~/"); found {
		if user, err := os.UserHomeDir(); err == nil {
			return filepath.Join(user, rest)
		}
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(d.folders.Home, path)
}

// locate returns where a URL leads now. It is asked for each call, as links and workspaces can change at any time.
func (d Database) locate(a access) (client.Target, error) {
	t := a.target
	switch {
	case t.Dialect == "":
		return t, fmt.Errorf("the URL of %s could not be read", d.source())
	case t.Dialect != client.SQLite:
		return t, nil
	}
	if owner := d.folders.Now().Owner(t.Path); owner != "" {
		return t, fmt.Errorf("the file of %s is in the workspace of %s, which could swap it for a link to any other; the operator must move it out", d.source(), owner)
	}
	t.Path = writable.Real(t.Path)
	if problem := d.fileProblem(t.Path); problem != "" {
		return t, fmt.Errorf("the file of %s %s", d.source(), problem)
	}
	return t, nil
}

// fileProblem says why the file at a path without symlinks may not be opened, or returns "".
func (d Database) fileProblem(path string) string {
	inHome, err := filepath.Rel(writable.Real(d.folders.Home), path)
	if top, _, below := strings.Cut(inHome, "/"); err == nil && filepath.IsLocal(inHome) && (below && top != dataFolder || strings.HasPrefix(top, "countersign.")) {
		return "is among Countersign's own; the operator must keep it outside the home, or in its folder " + dataFolder
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "does not exist, and none is created; the operator must correct its path"
	case err != nil:
		return fmt.Sprintf("cannot be opened: %v", errors.Unwrap(err))
	case !info.Mode().IsRegular():
		return "is not a regular file; the operator must correct its path"
	case info.Sys().(*syscall.Stat_t).Nlink > 1:
		return "has a second name, so it could be one of Countersign's own, and SQLite could miss its journal; the operator must remove the hard link"
	}
	return ""
}
