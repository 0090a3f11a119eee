package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/engine/internal/writable"
)

// keyFile says which agent a folder is, and so which rights it has.
const keyFile = ".id"

// Steering records where a home's steering files are at one moment. Those are the files that
// instruct agents or set their rights: settings, identity files, skills and task files.
type Steering struct {
	agents, agentsEnd string
	// above maps each folder that holds a steering file, or a symlink on the way to one, to that file.
	above map[string]string
	// folders maps the real paths of the task and skill folders to their paths in the home.
	folders map[string]string
}

// ReadSteering reads a home. Symlinks count, and a part need not exist yet.
func ReadSteering(home string) *Steering {
	s := &Steering{agents: filepath.Join(home, "agents"), above: map[string]string{}, folders: map[string]string{}}
	s.agentsEnd = s.add(s.agents)
	folders := []string{filepath.Join(home, "tasks"), filepath.Join(home, "skills")}
	isFile := func(e os.DirEntry) bool {
		return e.Name() == keyFile || slices.Contains(agentFiles, strings.ToLower(e.Name()))
	}
	for _, dir := range entries(s.agents, nil) {
		for _, path := range append([]string{dir}, entries(dir, isFile)...) {
			s.add(path)
		}
		folders = append(folders, filepath.Join(dir, "skills"))
	}
	// Within such a folder, only a symlink can lead anywhere else.
	isLink := func(e os.DirEntry) bool { return e.Type()&os.ModeSymlink != 0 }
	for _, folder := range folders {
		paths := append([]string{folder}, entries(folder, isLink)...)
		for _, skill := range entries(folder, func(e os.DirEntry) bool { return !e.Type().IsRegular() }) {
			paths = append(paths, entries(skill, isLink)...)
		}
		for _, path := range paths {
			s.folders[s.add(path)] = path
		}
	}
	return s
}

// add records a part, and returns its real path.
func (s *Steering) add(part string) string {
	var links []string
	end := writable.Trace(part, func(step string, isLink bool) {
		if isLink {
			links = append(links, step)
		}
	})
	for _, step := range append(links, end) {
		// The root is its own parent, so this ends there at the latest.
		for ; s.above[step] == ""; step = filepath.Dir(step) {
			s.above[step] = part
		}
	}
	return end
}

// Through returns a steering file that whoever can write to the folder could change, or "".
// It follows symlinks on both sides, and neither side need exist yet.
func (s *Steering) Through(folder string) string {
	folder = writable.Real(folder)
	// A new folder among the agents would be an agent.
	if filepath.Dir(folder) == s.agentsEnd {
		return s.agents
	}
	if part := s.above[folder]; part != "" {
		return part
	}
	for ; folder != "/"; folder = filepath.Dir(folder) {
		if part := s.folders[folder]; part != "" {
			return part
		}
	}
	return s.folders["/"]
}

// agentFiles are read in any letter case.
var agentFiles = []string{"agent.toml", "identity.md", "soul.md"}

// Steers is [Steering.Through] for one question about a home.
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
