// Package agent reads the agents from their folders.
//
// An agent is a folder agents/<id>/ with agent.toml, Identity.md and Soul.md, any of
// which may be empty or absent. A [Registry] never changes once it is loaded.
//
// This package is not part of the promised API and may change.
package agent

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"countersign/channel/people"
	"countersign/engine/internal/toolbox"
	"countersign/engine/settings"
	"countersign/store/refusal"
	"countersign/store/text"
)

// An Agent is one loaded folder.
type Agent struct {
	ID  string
	Dir string
	// Folder is nil for an agent that was not loaded from one.
	Folder *Folder `json:"-"`
	Settings
	// Groups are those that People can name.
	Groups         people.Groups `json:",omitempty"`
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
	return person == "" || a.People == nil || a.Groups.Person(person).In(a.People)
}

// Security is the toolset that makes an agent the security agent, which may have no other.
const Security = "security"

// IsSecurity reports whether the agent has the restricted profile of the security agent.
func (a *Agent) IsSecurity() bool { return slices.Contains(a.Tools, Security) }

// Idle says why the agent takes no work from people and agents, or returns "".
func (a *Agent) Idle() string {
	switch {
	case a.Draft:
		return a.ID + " is a draft, and does no work; give it a trial, and then have it activated"
	case a.IsSecurity():
		return a.ID + " is the security agent, and only assesses findings, scripts and a daily sample of runs"
	}
	return ""
}

// CheckTrial refuses a trial by anyone but an approver, where it could use up the budget
// that keeps the security agent watching. The error is a [refusal.Error].
func (a *Agent) CheckTrial(byApprover bool) error {
	if byApprover || a.Draft || !a.IsSecurity() {
		return nil
	}
	return refusal.Errorf("only an approver can give %s a trial, as that spends the security agent's budget", a.ID)
}

// SecurityAgent returns the active security agent, or nil. Of several, it is the first.
func (r *Registry) SecurityAgent() *Agent {
	if i := slices.IndexFunc(r.Agents, func(a *Agent) bool { return a.IsSecurity() && !a.Draft }); i >= 0 {
		return r.Agents[i]
	}
	return nil
}

// Idle says why an id takes no work, for each idle agent and each former id.
func (r *Registry) Idle() map[string]string {
	idle := map[string]string{}
	maps.Copy(idle, r.Former)
	for _, a := range r.Agents {
		if why := a.Idle(); why != "" {
			idle[a.ID] = why
		}
	}
	return idle
}

// Sole returns the id of the agent that chats start with if none is set, or "". An agent that
// began as a draft counts only if it is the only one, so that activating it does not displace the first.
func Sole(agents []*Agent) string {
	working := slices.DeleteFunc(slices.Clone(agents), func(a *Agent) bool { return a.Idle() != "" })
	if len(working) > 1 {
		working = slices.DeleteFunc(working, func(a *Agent) bool { return a.activated })
	}
	if len(working) != 1 {
		return ""
	}
	return working[0].ID
}

// settleRoles adds the toolsets that others include, and holds the security agent to its profile.
func (a *Agent) settleRoles(file settings.Table, toolsets []toolbox.Set) error {
	forSecurity := []string{Security}
	for _, set := range toolsets {
		if set.Name == Security {
			forSecurity = append(forSecurity, set.Includes...)
		}
		for _, included := range set.Includes {
			if slices.Contains(a.Tools, set.Name) && !slices.Contains(a.Tools, included) {
				a.Tools = append(a.Tools, included)
			}
		}
	}
	if !a.IsSecurity() {
		return nil
	}
	var errs []error
	if slices.ContainsFunc(a.Tools, func(set string) bool { return !slices.Contains(forSecurity, set) }) {
		errs = append(errs, file.Errorf("tools", "has %q, which goes with no other toolset; remove the others", Security))
	}
	if a.DailyUSD == nil {
		errs = append(errs, file.Errorf("tools", "has %q, which needs a budget of its own; set daily_usd", Security))
	}
	return errors.Join(errs...)
}

// A Registry is the agents of one home.
type Registry struct {
	// Agents are sorted by id.
	Agents []*Agent
	// Former says, for ids that no agent has now, what has become of the one that had it.
	Former map[string]string
	// Default is the id of the agent that a chat starts with.
	Default string
	// Dir is the folder of the agents, and Context what their files were checked against.
	Dir     string
	Context Context `json:"-"`
}

// Get returns the agent with that id, or nil.
func (r *Registry) Get(id string) *Agent {
	if i, found := slices.BinarySearchFunc(r.Agents, id, func(a *Agent, id string) int { return strings.Compare(a.ID, id) }); found {
		return r.Agents[i]
	}
	// A registry that was not built by LoadAll may be in any order. A miss is rare, so this costs little.
	for _, a := range r.Agents {
		if a.ID == id {
			return a
		}
	}
	return nil
}

// IDs returns every agent's id.
func (r *Registry) IDs() []string {
	ids := make([]string, len(r.Agents))
	for i, a := range r.Agents {
		ids[i] = a.ID
	}
	return ids
}

// Named returns the agent whose id was typed, or a [refusal.Error].
func (r *Registry) Named(typed string) (*Agent, error) {
	if a := r.Get(strings.ToLower(typed)); a != nil {
		return a, nil
	}
	if fate := r.Former[strings.ToLower(typed)]; fate != "" {
		return nil, refusal.Error(fate)
	}
	return nil, refusal.Errorf("there is no agent %q; %s", text.Line(typed, 60), text.Suggest(typed, r.IDs()))
}

// OpenTo is [Registry.Named] for an agent that the person may use.
func (r *Registry) OpenTo(person, typed string) (*Agent, error) {
	a, err := r.Named(typed)
	if err == nil && !a.Serves(person) {
		return nil, refusal.Errorf("%s may not use the agent %s; the operator can add them to `people` in its agent.toml", person, a.ID)
	}
	return a, err
}

// For is [Registry.OpenTo] for an agent that is to be given work.
func (r *Registry) For(person, typed string) (*Agent, error) {
	a, err := r.OpenTo(person, typed)
	if err == nil && a.Idle() != "" {
		return nil, refusal.Error(a.Idle())
	}
	return a, err
}

// Reread returns an agent as its folder has it now, which may be ahead of the registry.
func (r *Registry) Reread(id string) (*Agent, error) {
	a, err := r.Named(id)
	if err = cmp.Or(err, r.CheckContext()); err != nil {
		return nil, err
	}
	if a.Moved() {
		return nil, refusal.Errorf("the folder of %s has just been moved; try again in a moment", a.ID)
	}
	if a, err = Load(a.Dir, r.Context); err != nil {
		return nil, refusal.Errorf("the operator must mend its files first: %v", err)
	}
	return a, nil
}

// CheckContext refuses a registry that was rebuilt from the last good settings, which lacks its Context.
func (r *Registry) CheckContext() error {
	if r.Context.Toolsets == nil {
		return refusal.Errorf("the settings are invalid, so nothing can be checked against them; `countersign doctor` says what to mend")
	}
	return nil
}
