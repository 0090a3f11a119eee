package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// mostLinks is the kernel's limit for one path.
const mostLinks = 40

// agentFiles are read in any letter case.
var agentFiles = []string{"agent.toml", "identity.md", "soul.md"}

// Steers returns a part of the home that instructs agents or sets their rights, and that
// whoever can write to the folder could change, or else "". Symlinks count on both sides,
// and neither side need exist yet.
func Steers(home, folder string) string {
	folder, _ = trace(folder)
	holds := func(path string) bool {
		end, links := trace(path)
		return slices.ContainsFunc(append(links, end), func(step string) bool { return Within(step, folder) })
	}
	agents := filepath.Join(home, "agents")
	// A new folder among the agents would be an agent.
	if end, _ := trace(agents); holds(agents) || filepath.Dir(folder) == end {
		return agents
	}
	shelves := []string{filepath.Join(home, "tasks"), filepath.Join(home, "skills")}
	for _, dir := range entries(agents, nil) {
		isFile := func(e os.DirEntry) bool { return slices.Contains(agentFiles, strings.ToLower(e.Name())) }
		for _, path := range append([]string{dir}, entries(dir, isFile)...) {
			if holds(path) {
				return path
			}
		}
		shelves = append(shelves, filepath.Join(dir, "skills"))
	}
	// Of what is on a shelf, only a symlink can lie anywhere else.
	isLink := func(e os.DirEntry) bool { return e.Type()&os.ModeSymlink != 0 }
	for _, shelf := range shelves {
		paths := append([]string{shelf}, entries(shelf, isLink)...)
		for _, skill := range entries(shelf, func(e os.DirEntry) bool { return !e.Type().IsRegular() }) {
			paths = append(paths, entries(skill, isLink)...)
		}
		for _, path := range paths {
			if end, _ := trace(path); holds(path) || Within(folder, end) {
				return path
			}
		}
	}
	return ""
}

// entries returns the paths in a folder that pass the test, if there is one.
func entries(dir string, passes func(os.DirEntry) bool) (paths []string) {
	all, _ := os.ReadDir(dir) // what cannot be listed is not loaded either
	for _, entry := range all {
		if passes == nil || passes(entry) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// trace returns where an absolute path leads, or will once it is made, and the real place of
// each symlink on the way.
func trace(path string) (end string, links []string) {
	end = "/"
	for rest := strings.Split(path, "/"); len(rest) > 0; {
		next := filepath.Join(end, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil || len(links) == mostLinks {
			end = next
			continue
		}
		if filepath.IsAbs(target) {
			end = "/"
		}
		links, rest = append(links, next), append(strings.Split(target, "/"), rest...)
	}
	return end, links
}
