package taskfile

import "slices"

// A Group is the files of a cycle of blockers, or one file that is in none.
type Group struct {
	Files []File
	ids   map[string]bool
}

// NextInCycle returns a blocker through which one of the group's files needs itself, or "" if there is no cycle.
func (g Group) NextInCycle(f File) string {
	for _, id := range f.Spec.BlockedBy {
		if g.ids[id] {
			return id
		}
	}
	return ""
}

// BlockersFirst orders files so that each comes after those that block it, except within a cycle. It follows no
// blockers of a wrong file. This is Tarjan's algorithm, which looks at each file and each blocker once.
func BlockersFirst(files []File) []Group {
	w := walk{files: map[string]File{}, depth: map[string]int{}}
	for _, f := range files {
		w.files[f.ID] = f
	}
	for _, f := range files {
		w.visit(f.ID)
	}
	return w.groups
}

type walk struct {
	files map[string]File
	// stack holds the visited files that are in no group yet, and depth their places in it.
	stack  []File
	depth  map[string]int
	groups []Group
}

// visit returns the lowest place in the stack that the file leads back to, or one past all places.
func (w *walk) visit(id string) int {
	nowhere := len(w.files)
	if depth, visited := w.depth[id]; visited {
		return depth
	}
	f, isFile := w.files[id]
	if !isFile {
		return nowhere
	}
	own := len(w.stack)
	w.stack, w.depth[id] = append(w.stack, f), own
	lowest := own
	if f.Err == nil {
		for _, blocker := range f.Spec.BlockedBy {
			lowest = min(lowest, w.visit(blocker))
		}
	}
	if lowest < own {
		return lowest
	}
	group := Group{Files: slices.Clone(w.stack[own:]), ids: map[string]bool{}}
	slices.Reverse(group.Files)
	for _, member := range group.Files {
		group.ids[member.ID], w.depth[member.ID] = true, nowhere
	}
	w.stack, w.groups = w.stack[:own], append(w.groups, group)
	return nowhere
}
