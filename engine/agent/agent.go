// Package agent reads the agents from their folders.
//
// An agent is a folder agents/<id>/ with agent.toml, Identity.md and Soul.md, any of
// which may be empty or absent. A [Roster] never changes once it is loaded.
package agent

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/engine/budget"
	"countersign/engine/internal/sandbox"
	"countersign/engine/runbook"
	"countersign/engine/search"
	"countersign/store/words"
	"countersign/taskboard"
)

// Settings is agent.toml.
type Settings struct {
	Description string `toml:"description"`
	// Model is the model's name. Empty means that of the [model] table.
	Model string `toml:"model"`
	// FallbackModels are tried in order when the model is unavailable.
	FallbackModels []string `toml:"fallback_models"`
	// SummaryModel summarises old messages. Empty means Model.
	SummaryModel string `toml:"summary_model"`
	// Tools names toolsets.
	Tools []string `toml:"tools"`
	// People are those who may use the agent. Nil means everyone listed.
	People []string `toml:"people"`
	// Parallel is how many conversations it works on at once.
	Parallel int `toml:"parallel"`
	// MaxContextTokens is how much of a conversation is sent to the model.
	MaxContextTokens int `toml:"max_context_tokens"`
	// AllowHosts are the private and loopback hosts that its web tools may reach.
	AllowHosts []string              `toml:"allow_hosts"`
	Policy     approvals.Policy      `toml:"policy"`
	Rules      []approvals.Condition `toml:"rules"`
	// TrustedHosts are those whose replies are not foreign text.
	TrustedHosts []string `toml:"trusted_hosts"`
	// StrictTaint means that after foreign text, every fetch needs a person too.
	StrictTaint bool `toml:"strict_taint"`
	// DailyUSD is the agent's own limit, within the instance's. Nil means none.
	DailyUSD *float64 `toml:"daily_usd"`
	Limits   Limits   `toml:"limits"`
	Network  Network  `toml:"network"`
}

// Limits is a [limits] table: what one run may use.
type Limits struct {
	// Steps counts model calls.
	Steps          int `toml:"steps"`
	ResponseTokens int `toml:"response_tokens"`
	// RunTokens counts the prompt and completion tokens of all steps.
	RunTokens int `toml:"run_tokens"`
	// RunTime leaves out any time for which the service was stopped.
	RunTime time.Duration `toml:"run_time"`
	// RepeatedCalls is how often one tool may be called with the same arguments.
	RepeatedCalls int `toml:"repeated_calls"`
	// Sandbox is for each command or script.
	Sandbox sandbox.Limits `toml:"sandbox"`
}

// DefaultLimits returns limits that ordinary work stays well below.
func DefaultLimits() Limits {
	return Limits{Steps: 30, ResponseTokens: 8192, RunTokens: 1_000_000, RunTime: 15 * time.Minute, RepeatedCalls: 5, Sandbox: sandbox.DefaultLimits()}
}

// An Agent is one loaded folder.
type Agent struct {
	ID  string
	Dir string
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

// Serves reports whether the person may use the agent. The operator, "", always may.
func (a *Agent) Serves(person string) bool {
	return person == "" || a.People == nil || slices.Contains(a.People, person)
}

// A Roster is all agents, and what they share.
type Roster struct {
	// Agents are sorted by id.
	Agents []*Agent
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

// Limits returns the daily limits that hold for an agent at a time, the instance's first.
func (r *Roster) Limits(id string, now time.Time) []budget.Limit {
	day := budget.DayOf(now, r.Zone)
	limits := []budget.Limit{{Day: day, Nano: budget.Nano(r.Budget.DailyUSD)}}
	if a := r.Get(id); a != nil && a.DailyUSD != nil {
		limits = append(limits, budget.Limit{Day: day, Agent: id, Nano: budget.Nano(*a.DailyUSD)})
	}
	return limits
}

// Get returns the agent with that id, or nil.
func (r *Roster) Get(id string) *Agent {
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
