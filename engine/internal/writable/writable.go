// Package writable finds out whether a command of the operator's would run code from a
// folder that an agent or an MCP server can write to. Whoever can change such code can run
// anything in the command's name, whatever a card has shown.
package writable

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	// mostLinks is the kernel's limit for one path.
	mostLinks = 40
	// mostEntries limits a walk through one folder.
	mostEntries = 100_000
)

// Folders says where to look for workspaces. The zero value has none.
type Folders struct {
	Home string
	// Servers has the workspace of each MCP server that has one, by the server's name.
	Servers map[string]string
}

// A Snapshot is where the workspaces are at one moment, as a link can change at any time.
type Snapshot struct {
	agents string
	// owners and ownersByID give each workspace's owner, by its real path and by its inode. The
	// first finds a workspace that does not exist yet, and the second one that is mounted twice.
	owners     map[string]string
	ownersByID map[fileID]string
}

type fileID struct{ device, inode uint64 }

func idOf(info fs.FileInfo) fileID {
	stat := info.Sys().(*syscall.Stat_t)
	return fileID{stat.Dev, stat.Ino}
}

// Now takes a snapshot of the workspaces.
func (f Folders) Now() Snapshot {
	s := Snapshot{owners: map[string]string{}, ownersByID: map[fileID]string{}}
	add := func(path, owner string) {
		path = Real(path)
		s.owners[path] = owner
		if info, err := os.Stat(path); err == nil {
			s.ownersByID[idOf(info)] = owner
		}
	}
	for name, path := range f.Servers {
		add(path, "the MCP server "+name)
	}
	if f.Home != "" {
		s.agents = Real(filepath.Join(f.Home, "agents"))
		entries, _ := os.ReadDir(s.agents) // what cannot be listed is not loaded either
		for _, entry := range entries {
			add(filepath.Join(s.agents, entry.Name(), "workspace"), "the agent "+strings.ToLower(entry.Name()))
		}
	}
	return s
}

// Owner returns the owner of the workspace that an absolute path leads into or through, or "".
func (s Snapshot) Owner(path string) (owner string) {
	Trace(path, func(step string, _ bool) {
		if owner == "" {
			owner = s.ownerOfFolder(step)
		}
	})
	return owner
}

func (s Snapshot) ownerOfFolder(path string) string {
	if owner, found := s.owners[path]; found {
		return owner
	}
	if parent, name := filepath.Split(path); name == "workspace" && filepath.Dir(filepath.Clean(parent)) == s.agents {
		return "the agent " + strings.ToLower(filepath.Base(parent))
	}
	if info, err := os.Lstat(path); err == nil {
		return s.ownersByID[idOf(info)]
	}
	return ""
}

// ownerOfHardLink returns the owner of a workspace that has the file under another name, or "".
func (s Snapshot) ownerOfHardLink(path string) (owner string) {
	file, err := os.Stat(path)
	if err != nil || !file.Mode().IsRegular() || strings.HasPrefix(Real(path), "/usr/") {
		return ""
	}
	if stat := file.Sys().(*syscall.Stat_t); stat.Nlink < 2 {
		return ""
	}
	for folder, whose := range s.owners {
		walk(folder, func(_ string, info fs.FileInfo) {
			if os.SameFile(file, info) {
				owner = whose
			}
		})
	}
	return owner
}

// walk visits what is at a path and below it, and reports whether that was within mostEntries.
func walk(path string, visit func(path string, info fs.FileInfo)) bool {
	var entries int
	_ = filepath.Walk(path, func(path string, info fs.FileInfo, _ error) error { // what cannot be read is passed over
		if entries++; entries > mostEntries {
			return fs.SkipAll
		}
		if info != nil {
			visit(path, info)
		}
		return nil
	})
	return entries <= mostEntries
}

// Real returns where an absolute path leads, or will once it is made.
func Real(path string) string { return Trace(path, func(string, bool) {}) }

// Trace follows an absolute path as the kernel does, and returns where it ends. It visits the
// real path of each step, and says whether that is a symlink that it follows.
func Trace(path string, visit func(step string, isLink bool)) (end string) {
	end = "/"
	for rest, links := strings.Split(path, "/"), 0; len(rest) > 0; {
		next := filepath.Join(end, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		isLink := err == nil && links < mostLinks
		visit(next, isLink)
		if !isLink {
			end = next
			continue
		}
		if filepath.IsAbs(target) {
			end = "/"
		}
		links, rest = links+1, append(strings.Split(target, "/"), rest...)
	}
	return end
}
