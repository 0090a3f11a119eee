// Package control is what a person can do. Chat commands, the admin page and the CLI all
// call it, so there is one set of rules and one audit trail.
//
// Each change is made in the caller's transaction and needs no running service. What
// cannot be done is a [refusal.Error], after which the caller must roll back.
package control

import (
	"cmp"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
)

// A Control acts on one home.
type Control struct {
	flow *workflow.Workflow
}

// New returns a Control. The function registry returns the agents as they are now.
func New(outbox *relay.Outbox, book *approvals.Service, registry func() *agent.Registry) *Control {
	return &Control{flow: &workflow.Workflow{Outbox: outbox, Book: book, Agents: registry}}
}

// Registry returns the agents as they are now.
func (c *Control) Agents() *agent.Registry { return c.flow.Agents() }

// PastUnreadable runs change, and once more after setting aside the unreadable rows that it met.
func (c *Control) PastUnreadable(tx *store.Tx, change func() error) error {
	return c.flow.PastUnreadable(tx, change)
}

// An Actor is whoever is acting.
type Actor struct {
	// Person is zero for the operator, who has an approver's rights.
	Person people.Person
	Stamp  audit.Actor
}

func (a Actor) name() string { return cmp.Or(a.Person.Name, "the operator") }

// IsApprover reports whether the actor has an approver's rights.
func (a Actor) IsApprover() bool { return a.Person.Name == "" || a.Person.Role == people.Approver }

func (a Actor) mustBeApprover(to string) error {
	if a.IsApprover() {
		return nil
	}
	return refusal.Errorf("only an approver can %s; ask one to", to)
}
