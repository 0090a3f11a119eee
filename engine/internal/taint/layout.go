package taint

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"countersign/engine/agent"
	"countersign/engine/internal/writable"
)

// A root is where an agent's workspace really is.
type root struct {
	agent, path string
	// info is nil if the folder does not exist.
	info fs.FileInfo
}

// rootsOf looks at each workspace once, and follows a whole path only where it meets a link.
func rootsOf(agents []*agent.Agent) []root {
	roots := make([]root, len(agents))
	parents := map[string]string{}
	for i, a := range agents {
		parent := filepath.Dir(a.Dir)
		if parents[parent] == "" {
			parents[parent] = writable.Real(parent)
		}
		r := root{agent: a.ID, path: parents[parent] + strings.TrimPrefix(a.Workspace(), parent)}
		r.info, _ = os.Lstat(r.path) // it is made when it is first needed
		if _, err := os.Readlink(a.Dir); err == nil || r.info != nil && r.info.Mode()&fs.ModeSymlink != 0 {
			r.path = writable.Real(r.path)
			r.info, _ = os.Stat(r.path)
		}
		roots[i] = r
	}
	return roots
}

// homeOf returns the real path of the home that an agent belongs to.
func homeOf(a *agent.Agent) string { return writable.Real(filepath.Dir(filepath.Dir(a.Dir))) }

// relative returns the name that a real path has in a folder, if it lies there.
func relative(folder, path string) (string, bool) {
	if path == folder {
		return Everything, true
	}
	return strings.CutPrefix(path, strings.TrimSuffix(folder, "/")+"/")
}

func within(folder, path string) bool {
	_, is := relative(folder, path)
	return is
}

func overlap(a, b string) bool { return within(a, b) || within(b, a) }

// mostEntries limits a walk through a workspace.
const mostEntries = 100_000

// walk visits what is at a path and below it, and reports whether it saw all of that.
func walk(path string, visit func(path string, entry fs.DirEntry)) bool {
	var entries int
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error { // what cannot be read here, no tool can read
		if entries++; entries > mostEntries {
			return fs.SkipAll
		}
		if err == nil {
			visit(path, entry)
		}
		return nil
	})
	return entries <= mostEntries
}
