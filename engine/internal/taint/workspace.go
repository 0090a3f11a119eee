package taint

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"countersign/engine/agent"
	"countersign/engine/internal/workspace"
	"countersign/engine/internal/writable"
	"countersign/store"
)

const (
	// Everything is the path of the whole workspace.
	Everything = "."
	// Symlinks is what a call reads that only follows a path, as its result may quote a
	// link's target. No file has this name, so only a mark on [Everything] counts for it.
	Symlinks = "/"
	// Upload is the source of what lies in a workspace's uploads, which is foreign without a mark.
	Upload = "an upload"
)

// A Workspace is a folder and the agents that have it. The first is the one at work.
//
// A mark is stored under the agent that wrote the file. Links can give that file to others
// too, so a reader's path is looked up in every workspace that it lies in or holds.
type Workspace struct {
	Agents []string
	// dir and home are real paths.
	dir, home string
	// roots are the workspaces of all agents, this one first.
	roots []root
}

// WorkspaceOf returns an agent's workspace. It looks afresh, as a link can change at any time.
func WorkspaceOf(registry *agent.Registry, a *agent.Agent) Workspace {
	return workspaceAmong(rootsOf(registry.Agents), a)
}

func workspaceAmong(roots []root, a *agent.Agent) Workspace {
	own := rootsOf([]*agent.Agent{a})[0]
	w := Workspace{Agents: []string{a.ID}, dir: own.path, home: homeOf(a), roots: []root{own}}
	for _, other := range roots {
		if other.agent == a.ID {
			continue
		}
		if other.path == own.path || own.info != nil && other.info != nil && os.SameFile(own.info, other.info) {
			w.Agents, other.path = append(w.Agents, other.agent), own.path
		}
		w.roots = append(w.roots, other)
	}
	return w
}

// agentsAt returns those whose workspace has any file in common with a real path.
func (w Workspace) agentsAt(path string) []string {
	agents := []string{}
	for _, r := range w.roots {
		if overlap(r.path, path) {
			agents = append(agents, r.agent)
		}
	}
	return agents
}

// Source returns the source of any foreign text at a path or under it. While code runs in
// a workspace, any file there may hold whatever that code can reach.
func (w Workspace) Source(q store.Querier, path string) (string, error) {
	place, onlyLinks := filepath.Join(w.dir, path), path == Symlinks
	running, err := store.All(q, func(m *Mark) []any { return []any{&m.Agent, &m.Source} },
		`SELECT agent, max(source) FROM taint_code WHERE agent IN (SELECT value FROM json_each(?)) GROUP BY agent`, store.JSON(w.agentsAt(place)))
	if err != nil {
		return "", err
	}
	runs := map[string]bool{}
	for _, code := range running {
		if runs[code.Agent], onlyLinks = true, false; code.Source != "" {
			return code.Source, nil
		}
	}
	for _, r := range w.roots {
		if runs[r.agent] && within(r.path, place) {
			place = r.path
		}
	}
	for _, r := range w.roots {
		if source, err := w.sourceIn(q, r, place, onlyLinks); err != nil || source != "" {
			return source, err
		}
	}
	return w.folderSource(q, place, onlyLinks)
}

// sourceIn is [Workspace.Source] for one agent's marks and uploads, at a real path.
func (w Workspace) sourceIn(q store.Querier, r root, place string, onlyLinks bool) (string, error) {
	name, inside := relative(r.path, place)
	switch {
	case !overlap(r.path, place):
		return "", nil
	case onlyLinks:
		name = Symlinks
	case !inside:
		name = Everything
	}
	source, _, err := store.Maybe(q, store.Column[string], `SELECT source FROM taint_marks WHERE kind = 'file' AND agent = ?1
		AND (?2 = '.' OR name IN (?2, '.') OR name > ?2 || '/' AND name < ?2 || '0') LIMIT 1`, r.agent, name)
	// The tools know the uploads of the workspace that they work in.
	if err != nil || source != "" || onlyLinks || r.path == w.dir {
		return source, err
	}
	if uploads := uploadsOf(r); overlap(uploads, place) && holdsAnything(uploads) {
		return Upload, nil
	}
	return "", nil
}

func uploadsOf(r root) string { return writable.Real(filepath.Join(r.path, workspace.Uploads)) }

// InReach returns the source of any foreign text that code in the workspace could read.
func (w Workspace) InReach(q store.Querier) (string, error) {
	source, err := w.Source(q, Everything)
	if source == "" && w.dir != nowhere && workspace.HasUploads(w.dir) {
		source = Upload
	}
	return source, err
}

// Code is a command that is running in a workspace.
type Code struct {
	in     Workspace
	number int64
}

// BeginCode records that code is about to run, and the source of any foreign text that it brings.
func (w Workspace) BeginCode(tx *store.Tx, source string) (Code, error) {
	there, err := w.InReach(tx)
	if err != nil {
		return Code{}, err
	}
	source = tx.Scrub(cmp.Or(source, there))
	number, err := store.Value[int64](tx, `INSERT INTO taint_code (agent, source) VALUES (?, ?) RETURNING number`, w.Agents[0], source)
	if err != nil {
		return Code{}, err
	}
	return Code{w, number}, w.Expose(tx, source)
}

// Expose records that text from the source is about to come within reach of the code that is running.
func (w Workspace) Expose(tx *store.Tx, source string) error {
	return tx.Exec(`UPDATE taint_code SET source = ? WHERE source = '' AND agent IN (SELECT value FROM json_each(?))`,
		source, store.JSON(w.agentsAt(w.dir)))
}

// End marks what the code wrote with any foreign text that was in its reach, and returns
// the source of that.
func (c Code) End(tx *store.Tx, written []string) (string, error) {
	source, err := c.in.InReach(tx)
	if err != nil {
		return "", err
	}
	if err := c.in.markAll(tx, written, source); err != nil {
		return "", err
	}
	return source, tx.Exec(`DELETE FROM taint_code WHERE number = ?`, c.number)
}

// EndAllCode ends the code that an earlier process left running, which may have written
// anywhere. It then records the identity of every marked file, as a crash or a restore leaves some unknown.
func EndAllCode(tx *store.Tx, registry *agent.Registry) error {
	rows, err := store.All(tx, func(m *Mark) []any { return []any{&m.Number, &m.Agent} }, `SELECT number, agent FROM taint_code`)
	if err != nil {
		return err
	}
	roots := rootsOf(registry.Agents)
	for _, r := range rows {
		// An agent that is gone has no folder, so only its stored marks are looked at.
		in := Workspace{Agents: []string{r.Agent}, dir: nowhere, roots: []root{{agent: r.Agent, path: nowhere}}}
		if a := registry.Get(r.Agent); a != nil {
			in = workspaceAmong(roots, a)
		}
		if _, err := (Code{in, r.Number}).End(tx, []string{Everything}); err != nil {
			return err
		}
	}
	return identifyAll(tx, roots)
}

// nowhere is a path under which there is no file.
const nowhere = os.DevNull + "/workspace"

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

func homeOf(a *agent.Agent) string { return writable.Real(filepath.Dir(filepath.Dir(a.Dir))) }

// relative returns a real path's name within a folder, and whether it lies there.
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

const maxEntries = 100_000

// walk visits what is at a path and below it, and reports whether it saw all of that.
func walk(path string, visit func(path string, entry fs.DirEntry)) bool {
	var entries int
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error { // what cannot be read here, no tool can read
		if entries++; entries > maxEntries {
			return fs.SkipAll
		}
		if err == nil {
			visit(path, entry)
		}
		return nil
	})
	return entries <= maxEntries
}
