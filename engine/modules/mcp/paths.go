package mcp

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"countersign/engine/internal/sandbox"
)

var ownFile = regexp.MustCompile(`^(countersign\.|master[.-]key|backups$)`)

// Hide keeps the files out of every server's sandbox.
func (c Config) Hide(files []string) {
	for _, s := range c {
		s.hidden = slices.Clone(files)
	}
}

// followed returns where a path leads, or the path itself if it does not exist.
func followed(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// belowHome returns the parts of the way from the home to a path in it, and otherwise none.
func belowHome(home, path string) []string {
	for _, pair := range [][2]string{{followed(home), followed(path)}, {home, path}} {
		if rel, err := filepath.Rel(pair[0], pair[1]); err == nil && filepath.IsLocal(rel) {
			return strings.Split(rel, "/")
		}
	}
	return nil
}

func inWorkspace(parts []string) bool {
	return len(parts) > 2 && parts[0] == "agents" && parts[2] == "workspace"
}

// exposure says why a sandbox must not have the path, or is empty. It continues a sentence
// that starts with the setting.
func exposure(home, path string, writable bool) string {
	parts := belowHome(home, path)
	switch {
	case slices.Equal(parts, []string{"."}) || writable && sandbox.Within(followed(home), followed(path)): // elsewhere the sandbox covers the home
		return "has " + path + ", which holds the home with its settings and keys; name a narrower path"
	case parts == nil:
	case ownFile.MatchString(parts[0]) || writable && !inWorkspace(parts) && (parts[0] == "agents" || parts[0] == "tasks"):
		return "has " + path + ", which belongs to Countersign itself; give the server a folder of its own"
	}
	if writable {
		if ours := sandbox.Steers(home, path); ours != "" {
			return "has " + path + ", from where the server could change " + ours + "; give it a folder of its own"
		}
	}
	return ""
}
