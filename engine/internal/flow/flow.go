// Package flow joins approvals, tasks and conversations. Each function is one event's
// whole effect, in the caller's transaction, and is shared by the engine and by what
// people do.
package flow

import (
	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/taskboard"
)

// Topic is woken when a run may start or must stop. Tasks and inputs share one
// dispatcher, and so one topic.
const Topic = taskboard.Topic

// A Flow holds the parts that it joins.
type Flow struct {
	Outbox *relay.Outbox
	Book   *approvals.Book
	// Roster returns the agents as they are now.
	Roster func() *agent.Roster
}

// Queue adds an input to its conversation, and wakes the dispatcher.
func Queue(tx *store.Tx, in journal.Input) error {
	tx.Wake(Topic)
	return journal.Queue(tx, in)
}

// report sends a letter to where a conversation or task reports, or else to the operators.
func (f *Flow) report(tx *store.Tx, to relay.Address, l relay.Letter) error {
	if to.IsZero() {
		return f.Outbox.Notify(tx, l)
	}
	return f.Outbox.Post(tx, to, l)
}

// Alarm tells the operators, and also whoever is at the address, each once.
func (f *Flow) Alarm(tx *store.Tx, also relay.Address, l relay.Letter) error {
	operators, err := f.Outbox.Operators(tx)
	if err != nil {
		return err
	}
	for _, to := range operators {
		if also.Place.Direct && to.Person == also.Person {
			continue
		}
		if err := f.Outbox.Post(tx, to, l); err != nil {
			return err
		}
	}
	if also.IsZero() {
		return nil
	}
	return f.Outbox.Post(tx, also, l)
}
