package agent

import (
	"slices"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/engine/budget"
	"countersign/engine/runbook"
	"countersign/engine/search"
	"countersign/store/words"
	"countersign/taskboard"
)

// A Roster is all agents, and what they share.
type Roster struct {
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
	Runbooks runbook.Shelf
	// Dir is the folder of the agents, and Context what their files were checked against.
	Dir     string
	Context Context `json:"-"`
	// Search is a pointer because its credential is resolved after the roster is made. It may be nil.
	Search *search.Config `json:"-"`
	// Private are files that the sandbox must cover. They are set when credentials are resolved.
	Private []string `json:"-"`
}

// Digest is the [digest] table.
type Digest struct {
	Enabled bool        `toml:"enabled"`
	At      words.Clock `toml:"at"`
}

// DefaultDigest returns the defaults.
func DefaultDigest() Digest { return Digest{Enabled: true, At: 8 * 60} }

// Get returns the agent with that id, or nil.
func (r *Roster) Get(id string) *Agent {
	if i, found := slices.BinarySearchFunc(r.Agents, id, func(a *Agent, id string) int { return strings.Compare(a.ID, id) }); found {
		return r.Agents[i]
	}
	// A miss is rare, and a roster that was put together by hand may be in any order.
	for _, a := range r.Agents {
		if a.ID == id {
			return a
		}
	}
	return nil
}

// IDs returns every agent's id.
func (r *Roster) IDs() []string {
	ids := make([]string, len(r.Agents))
	for i, a := range r.Agents {
		ids[i] = a.ID
	}
	return ids
}

// Named returns the agent whose id was typed, or a [words.Refusal].
func (r *Roster) Named(typed string) (*Agent, error) {
	if a := r.Get(strings.ToLower(typed)); a != nil {
		return a, nil
	}
	if fate := r.Former[strings.ToLower(typed)]; fate != "" {
		return nil, words.Refusal(fate)
	}
	return nil, words.Refuse("there is no agent %q; %s", words.Line(typed, 60), words.Suggest(typed, r.IDs()))
}

// OpenTo is [Roster.Named] for an agent that the person may use.
func (r *Roster) OpenTo(person, typed string) (*Agent, error) {
	a, err := r.Named(typed)
	if err == nil && !a.Serves(person) {
		return nil, words.Refuse("%s may not use the agent %s; the operator can add them to `people` in its agent.toml", person, a.ID)
	}
	return a, err
}

// For is [Roster.OpenTo] for an agent that is to be given work.
func (r *Roster) For(person, typed string) (*Agent, error) {
	a, err := r.OpenTo(person, typed)
	if err == nil && a.Idle() != "" {
		return nil, words.Refusal(a.Idle())
	}
	return a, err
}
