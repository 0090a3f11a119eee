package agent

import (
	"cmp"
	"slices"
	"strings"

	"countersign/store/refusal"
	"countersign/store/text"
)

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
	// A miss is rare, and a registry that was put together by hand may be in any order.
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
