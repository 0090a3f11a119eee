// Package control is what a person can do. Chat commands, the admin page and the CLI all
// call it, so there is one set of rules and one audit trail.
//
// Each change is made in the caller's transaction and needs no running service. What
// cannot be done is a [refusal.Error], after which the caller must roll back.
package control

import (
	"cmp"

	"countersign/channel/people"
	"countersign/engine/agent"
	"countersign/engine/instance"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
)

// A Control acts on one home.
type Control struct {
	Workflow *workflow.Workflow
}

// Settings returns those in force.
func (c *Control) Settings() *instance.Settings { return c.Workflow.Settings() }

// Agents returns the agents as they are now.
func (c *Control) Agents() *agent.Registry { return c.Workflow.Agents() }

// PastUnreadable runs change, and once more after setting aside the unreadable rows that it met.
func (c *Control) PastUnreadable(tx *store.Tx, change func() error) error {
	return c.Workflow.PastUnreadable(tx, change)
}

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
