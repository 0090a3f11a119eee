package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// keyFile says which agent a folder is, and so which rights it has.
const keyFile = ".id"

// Steering is where the parts of a home lie that instruct agents or set their rights, at one
// moment. Reading it takes one pass over the home, and a question then none.
type Steering struct {
	agents, agentsEnd string
	// above has each part under every folder that holds it, or holds a link on the way to it.
	above map[string]string
	// shelves has the task and skill folders, by their real paths.
	shelves map[string]string
}

// ReadSteering reads a home. Symlinks count, and a part need not exist yet.
func ReadSteering(home string) *Steering {
	s := &Steering{agents: filepath.Join(home, "agents"), above: map[string]string{}, shelves: map[string]string{}}
	s.agentsEnd = s.add(s.agents)
	shelves := []string{filepath.Join(home, "tasks"), filepath.Join(home, "skills")}
	isFile := func(e os.DirEntry) bool {
		return e.Name() == keyFile || slices.Contains(agentFiles, strings.ToLower(e.Name()))
	}
	for _, dir := range entries(s.agents, nil) {
		for _, path := range append([]string{dir}, entries(dir, isFile)...) {
			s.add(path)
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
			s.shelves[s.add(path)] = path
		}
	}
	return s
}

// add records a part, and returns its real path.
func (s *Steering) add(part string) string {
	end, links := trace(part)
	for _, step := range append(links, end) {
		// The root is its own parent, so this ends there at the latest.
		for ; s.above[step] == ""; step = filepath.Dir(step) {
			s.above[step] = part
		}
	}
	return end
}

// Through returns a part that whoever can write to the folder could change, or else "".
func (s *Steering) Through(folder string) string {
	folder, _ = trace(folder)
	// A new folder among the agents would be an agent.
	if filepath.Dir(folder) == s.agentsEnd {
		return s.agents
	}
	if part := s.above[folder]; part != "" {
		return part
	}
	for ; folder != "/"; folder = filepath.Dir(folder) {
		if part := s.shelves[folder]; part != "" {
			return part
		}
	}
	return s.shelves["/"]
}
