package module

import (
	"countersign/approvals"
	"countersign/engine/agent"
)

// An Adviser knows which calls of its tools look like reads, and how the operator can free them.
type Adviser interface {
	// Advise returns the zero Suggestion for another module's tool, and for calls that it would be unsafe to free.
	// It need not ask the policy: a suggestion is shown only if it would end the cards. It must be quick, as a page waits for it.
	Advise(h *Host, a *agent.Agent, calls approvals.Tally) (Suggestion, error)
}

// A Suggestion is a setting that could end the cards of some calls.
type Suggestion struct {
	// Call words the calls. Those with the same words are counted together, and one rejection among them ends the advice.
	Call string
	// Check is one sentence on what the operator vouches for.
	Check string

	// Lines are TOML. Without Where they are one [[rules]] table, for the end of the agent's agent.toml.
	// Otherwise they declare the tool read-only, and Where is a sentence on their place in countersign.toml.
	Lines, Where string

	// Toolset is the set that has the tool.
	Toolset string
	// Default, ReadOnly and Hidden are what the gate would put into the call's [approvals.Query] now.
	Default  approvals.Rule
	ReadOnly bool
	Hidden   string
}
