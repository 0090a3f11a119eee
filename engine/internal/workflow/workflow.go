// Package workflow joins approvals, tasks and conversations. Each function is one event's
// whole effect, in the caller's transaction, and is shared by the engine and by what
// people do.
package workflow

import (
	"log/slog"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/instance"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/taskboard"
)

// Topic is woken when a run may start or must stop. Tasks and inputs share one
// dispatcher, and so one topic.
const Topic = taskboard.Topic

// A Workflow holds the parts that it joins.
type Workflow struct {
	Outbox    *relay.Outbox
	Approvals *approvals.Service
	// Settings returns those in force.
	Settings func() *instance.Settings
	Hooks    Hooks
}

// Agents returns the agents as they are now.
func (f *Workflow) Agents() *agent.Registry { return &f.Settings().Registry }

// Queue adds an input to its conversation, and wakes the dispatcher.
func Queue(tx *store.Tx, in journal.Input) error {
	tx.Wake(Topic)
	return journal.Queue(tx, in)
}

// Board returns the board, whose cards go through the outbox.
func (f *Workflow) Board() *taskboard.Board { return taskboard.NewBoard(f.Outbox) }

// Names returns the agents, people and channels that a task may refer to.
func (f *Workflow) Names(q store.Querier) (taskboard.Names, error) {
	names := taskboard.Names{Agents: f.Agents().IDs(), Idle: f.Agents().Idle(), Channels: f.Outbox.Channels()}
	everyone, err := people.All(q)
	for _, p := range everyone {
		names.People = append(names.People, p.Name)
	}
	return names, err
}

// OrElse gives up on one item that cannot be handled, so that it does not hold up the rest.
func OrElse(tx *store.Tx, handle func() error, giveUp func(cause string) error) error {
	failure, broken := tx.Try(handle)
	if failure == nil || broken != nil {
		return broken
	}
	slog.Error("giving up on work that cannot be started", "error", failure)
	return giveUp("it could not be started (" + failure.Error() + ")")
}

// alarm tells the operators, and also whoever is at the address, each once.
func (f *Workflow) alarm(tx *store.Tx, also relay.Address, l relay.Outgoing) error {
	find := f.Outbox.Operators
	if also.Place.Direct {
		find = f.Outbox.OperatorsInPerson
	}
	operators, err := find(tx)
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
