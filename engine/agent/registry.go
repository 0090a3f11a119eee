package agent

import (
	"slices"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/engine/budget"
	"countersign/engine/runbook"
	"countersign/engine/search"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

// A Registry is all agents, and what they share.
type Registry struct {
	// Agents are sorted by id.
	Agents []*Agent
	// Former says, for ids that no agent has now, what has become of the one that had it.
	Former map[string]string
	// Default is the id of the agent that a chat starts with.
	Default string
	// Policy is the instance's.
	Policy   approvals.Policy
	Rules    []approvals.Condition
	Budget   budget.Config
	Digest   Digest
	Zone     *time.Location
	Tasks    taskboard.Config
	Nudges   taskboard.Nudges
	Runbooks runbook.Config
	// Dir is the folder of the agents, and Context what their files were checked against.
	Dir     string
	Context Context `json:"-"`
	// Search is a pointer because its credential is resolved after the registry is made. It may be nil.
	Search *search.Config `json:"-"`
	// Private are files that the sandbox must cover. They are set when credentials are resolved.
	Private []string `json:"-"`
}

// Digest is the [digest] table.
type Digest struct {
	Enabled bool       `toml:"enabled"`
	At      text.Clock `toml:"at"`
}

// DefaultDigest returns the defaults.
func DefaultDigest() Digest { return Digest{Enabled: true, At: 8 * 60} }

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

// Limits returns the daily limits that hold for an agent at a time, the instance's first.
func (r *Registry) Limits(id string, now time.Time) []budget.Limit {
	day := budget.DayOf(now, r.Zone)
	limits := []budget.Limit{{Day: day, Nano: budget.Nano(r.Budget.DailyUSD)}}
	if a := r.Get(id); a != nil && a.DailyUSD != nil {
		limits = append(limits, budget.Limit{Day: day, Agent: id, Nano: budget.Nano(*a.DailyUSD)})
	}
	return limits
}
