// Package control is what a person can do. Chat commands, the admin page and the CLI all
// call it, so there is one set of rules and one audit trail.
//
// Each change is made in the caller's transaction and needs no running service. What
// cannot be done is a [words.Refusal], after which the caller must roll back.
package control

import (
	"cmp"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/internal/flow"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/words"
)

// A Control acts on one home.
type Control struct {
	flow *flow.Flow
}

// New returns a Control. The function roster returns the agents as they are now.
func New(outbox *relay.Outbox, book *approvals.Book, roster func() *agent.Roster) *Control {
	return &Control{flow: &flow.Flow{Outbox: outbox, Book: book, Roster: roster}}
}

// Roster returns the agents as they are now.
func (c *Control) Roster() *agent.Roster { return c.flow.Roster() }

// PastUnreadable runs change, and once more after setting aside the unreadable rows that it met.
func (c *Control) PastUnreadable(tx *store.Tx, change func() error) error {
	return c.flow.PastUnreadable(tx, change)
}

// An Actor is whoever is acting.
type Actor struct {
	// Person is zero for the operator, who has an approver's rights.
	Person people.Person
	Stamp  audit.Stamp
}

func (a Actor) name() string { return cmp.Or(a.Person.Name, "the operator") }

// IsApprover reports whether the actor has an approver's rights.
func (a Actor) IsApprover() bool { return a.Person.Name == "" || a.Person.Role == people.Approver }

func (a Actor) mustBeApprover(to string) error {
	if a.IsApprover() {
		return nil
	}
	return words.Refuse("only an approver can %s; ask one to", to)
}
