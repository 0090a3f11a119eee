package sandbox

import (
	"os"
	"path/filepath"
	"strings"
)

// mostLinks is the kernel's limit for one path.
const mostLinks = 40

// agentFiles are read in any letter case.
var agentFiles = []string{"agent.toml", "identity.md", "soul.md"}

// Steers returns a part of the home that instructs agents or sets their rights, and that
// whoever can write to the folder could change, or else "". Symlinks count on both sides,
// and neither side need exist yet.
func Steers(home, folder string) string { return ReadSteering(home).Through(folder) }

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
