// Package agent reads the agents from their folders.
//
// An agent is a folder agents/<id>/ with agent.toml, Identity.md and Soul.md, any of
// which may be empty or absent. A [Registry] never changes once it is loaded.
package agent

import (
	"path/filepath"
	"slices"
)

// An Agent is one loaded folder.
type Agent struct {
	ID  string
	Dir string
	// Folder is nil for an agent that was not loaded from one.
	Folder *Folder `json:"-"`
	Settings
	Identity, Soul string
	// Files are what it was read from.
	Files Files `json:"-"`
	// Draft means that it does no work but trials.
	Draft bool
	// activated means that it has been a draft.
	activated bool
}

// Workspace returns the folder that the agent's tools work in.
func (a *Agent) Workspace() string { return filepath.Join(a.Dir, "workspace") }

// Trash returns the folder that its deleted files go to.
func (a *Agent) Trash() string { return filepath.Join(a.Dir, "trash") }

// Private returns the folder, outside the workspace, of the files that a person sent in a
// direct chat. Without a person it is "".
func (a *Agent) Private(person string) string {
	if person == "" {
		return ""
	}
	return filepath.Join(a.Dir, "private", person)
}

// Serves reports whether the person may use the agent. The operator, "", always may.
func (a *Agent) Serves(person string) bool {
	return person == "" || a.People == nil || slices.Contains(a.People, person)
}
