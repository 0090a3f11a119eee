package taint

import (
	"cmp"
	"errors"
	"os"

	"countersign/engine/agent"
	"countersign/engine/internal/workspace"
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
type Workspace struct {
	dir    string
	Agents []string
}

// WorkspaceOf returns an agent's workspace, which others may share through a symlink.
func WorkspaceOf(roster *agent.Roster, a *agent.Agent) Workspace {
	w := Workspace{a.Workspace(), []string{a.ID}}
	own, err := os.Stat(a.Workspace())
	for _, other := range roster.Agents {
		if theirs, missing := os.Stat(other.Workspace()); err == nil && missing == nil && other.ID != a.ID && os.SameFile(own, theirs) {
			w.Agents = append(w.Agents, other.ID)
		}
	}
	return w
}

// Source returns the source of any foreign text at a path or under it. While code runs in
// the workspace, any file may hold whatever that code can reach.
func (w Workspace) Source(q store.Querier, path string) (string, error) {
	source, running, err := store.Maybe(q, store.Column[string],
		`SELECT source FROM taint_code WHERE agent IN (SELECT value FROM json_each(?)) ORDER BY source = '' LIMIT 1`, store.JSON(w.Agents))
	if running {
		path = Everything
	}
	for _, id := range w.Agents {
		if err == nil && source == "" {
			source, _, err = store.Maybe(q, store.Column[string], `SELECT source FROM taint_marks WHERE kind = 'file' AND agent = ?1
				AND (?2 = '.' OR name IN (?2, '.') OR name > ?2 || '/' AND name < ?2 || '0') LIMIT 1`, id, path)
		}
	}
	return source, err
}

// InReach returns the source of any foreign text that code in the workspace could read.
func (w Workspace) InReach(q store.Querier) (string, error) {
	source, err := w.Source(q, Everything)
	if source == "" && w.dir != "" && workspace.HasUploads(w.dir) {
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
	source = tx.Scrub(cmp.Or(source, there))
	number, insertErr := store.Value[int64](tx, `INSERT INTO taint_code (agent, source) VALUES (?, ?) RETURNING number`, w.Agents[0], source)
	return Code{w, number}, errors.Join(err, insertErr, w.Expose(tx, source))
}

// Expose records that text from the source is about to come within reach of the code that is running.
func (w Workspace) Expose(tx *store.Tx, source string) error {
	return tx.Exec(`UPDATE taint_code SET source = ? WHERE source = '' AND agent IN (SELECT value FROM json_each(?))`, source, store.JSON(w.Agents))
}

// End marks what the code wrote with any foreign text that was in its reach, and returns
// the source of that.
func (c Code) End(tx *store.Tx, written []string) (string, error) {
	source, err := c.in.InReach(tx)
	for _, path := range written {
		err = errors.Join(err, File(c.in.Agents[0], path).Mark(tx, source))
	}
	return source, errors.Join(err, tx.Exec(`DELETE FROM taint_code WHERE number = ?`, c.number))
}

// EndAllCode ends the code that an earlier process left running, which may have written anywhere.
func EndAllCode(tx *store.Tx, roster *agent.Roster) error {
	type row struct {
		number int64
		agent  string
	}
	rows, err := store.All(tx, func(r *row) []any { return []any{&r.number, &r.agent} }, `SELECT number, agent FROM taint_code`)
	for _, r := range rows {
		in := Workspace{Agents: []string{r.agent}}
		if a := roster.Get(r.agent); a != nil {
			in = WorkspaceOf(roster, a)
		}
		_, endErr := Code{in, r.number}.End(tx, []string{Everything})
		err = errors.Join(err, endErr)
	}
	return err
}
