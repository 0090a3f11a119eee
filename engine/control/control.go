// Package control is what a person can do. Chat commands, the admin page and the CLI all
// call it, so there is one set of rules and one audit trail.
//
// Each change is made in the caller's transaction and needs no running service. What
// cannot be done is a [refusal.Error], after which the caller must roll back.
//
// This package is not part of the promised API and may change.
package control

import (
	"cmp"

	"countersign/channel/people"
	"countersign/engine/agent"
	"countersign/engine/internal/workflow"
	"countersign/store/audit"
	"countersign/store/refusal"
)

// A Control acts on one home.
type Control struct {
	Workflow *workflow.Workflow
}

// Agents returns the agents as they are now.
func (c *Control) Agents() *agent.Registry { return c.Workflow.Agents() }

// An Actor is whoever is acting.
type Actor struct {
	// Person is zero for the operator, who has an approver's rights.
	Person people.Person
	Audit  audit.Actor
}

// Name returns what a message calls the actor.
func (a Actor) Name() string { return cmp.Or(a.Person.Name, "the operator") }

// IsApprover reports whether the actor has an approver's rights.
func (a Actor) IsApprover() bool { return a.Person.Name == "" || a.Person.Role == people.Approver }

// MustBeApprover refuses anyone else. Its argument completes "only an approver can".
func (a Actor) MustBeApprover(to string) error {
	if a.IsApprover() {
		return nil
	}
	return refusal.Errorf("only an approver can %s; ask one to", to)
}
