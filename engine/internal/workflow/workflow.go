// Package workflow joins approvals, tasks and conversations. A method that changes something carries out
// the whole effect of one event in the caller's transaction. The engine and package control both use it.
package workflow

import (
	"cmp"
	"errors"
	"log/slog"
	"time"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/instance"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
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
func (w *Workflow) Agents() *agent.Registry { return &w.Settings().Registry }

// Queue adds an input to its conversation, and wakes the dispatcher.
func Queue(tx *store.Tx, in journal.Input) error {
	tx.Wake(Topic)
	return journal.Queue(tx, in)
}

// Board returns the board, whose cards go through the outbox.
func (w *Workflow) Board() *taskboard.Board { return taskboard.NewBoard(w.Outbox) }

// Names returns the agents, people and channels that a task may refer to.
func (w *Workflow) Names(q store.Querier) (taskboard.Names, error) {
	names := taskboard.Names{Agents: w.Agents().IDs(), Idle: w.Agents().Idle(), Channels: w.Outbox.Channels()}
	everyone, err := people.All(q)
	for _, p := range everyone {
		names.People = append(names.People, p.Name)
	}
	names.People = append(names.People, w.Settings().Context.Groups.Entries()...)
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

// alert tells the operators, and also whoever is at the address, each once.
func (w *Workflow) alert(tx *store.Tx, also relay.Address, msg relay.Outgoing) error {
	find := w.Outbox.NoticeAddresses
	if also.Place.Direct {
		find = w.Outbox.PrivateNoticeAddresses
	}
	operators, err := find(tx)
	if err != nil {
		return err
	}
	for _, to := range operators {
		if also.Place.Direct && to.Person == also.Person || to.Channel != "" && to.Channel == also.Channel && to.Place == also.Place {
			continue
		}
		if err := w.Outbox.Post(tx, to, msg); err != nil {
			return err
		}
	}
	if also.IsZero() {
		return nil
	}
	return w.Outbox.Post(tx, also, msg)
}

// Hooks are the modules that take part in events. Each is called in the event's transaction.
type Hooks struct {
	Answerers      []Answerer
	ConsentHolders []ConsentHolder
	Renamers       []Renamer
	// Assessor may be nil.
	Assessor Assessor
}

// An Answerer carries out one kind of [Question] once people have approved it.
type Answerer interface {
	QuestionKind() string
	// Answer returns a failure, as a sentence for people, if the approval could not take effect.
	Answer(tx *store.Tx, by audit.Actor, p approvals.Proposal) (failure string, err error)
}

// An Assessor adds opinions to what people decide on. It can neither decide nor lift a quarantine.
type Assessor interface {
	// AssessProposal is called for each new card of an agent's.
	AssessProposal(tx *store.Tx, w *Workflow, p approvals.Proposal) error
	// AssessFinding is called for each finding of the detectors, with the id of its card if it has one.
	AssessFinding(tx *store.Tx, w *Workflow, finding guard.Finding, card string, evidence []string) error
	// EndAssessment ends a task that has [taskboard.Origin.Assessed] set, after its run has ended.
	EndAssessment(tx *store.Tx, w *Workflow, by audit.Actor, t taskboard.Task, r journal.Run, answer string) error
}

// A ConsentHolder stores things that rest on an earlier approval.
type ConsentHolder interface {
	// VoidConsent is called after people have changed. It takes back what was approved by someone who may
	// no longer approve, and returns the names of those things with a heading for the report.
	VoidConsent(tx *store.Tx, by audit.Actor) (heading string, names []string, err error)
	// NeedsProposal keeps retention from deleting a proposal that something still rests on.
	NeedsProposal(q store.Querier, id string) (bool, error)
}

// A Renamer stores the names of people or agents. Columns named "agent" are renamed without its help.
type Renamer interface {
	RenamePerson(tx *store.Tx, from, to string) error
	RenameAgent(tx *store.Tx, from, to string) error
}

const unreadable = "its stored row could not be read"

// PastUnreadable runs change. If that meets a task or a proposal that cannot be read, the change is rolled
// back, such rows are ended, and it runs once more, so that one damaged row does not stop everything.
func (w *Workflow) PastUnreadable(tx *store.Tx, change func() error) error {
	failure, broken := tx.Try(change)
	if broken != nil || !errors.Is(failure, store.ErrUnreadable) {
		return cmp.Or(broken, failure)
	}
	slog.Error("a stored row cannot be read", "error", failure)
	if found, err := w.setAside(tx); err != nil || !found {
		return errors.Join(failure, err)
	}
	return change()
}

// Resilient returns a worker's step that runs under [Workflow.PastUnreadable].
func (w *Workflow) Resilient(step func(*store.Tx) (time.Time, error)) func(*store.Tx) (time.Time, error) {
	return func(tx *store.Tx) (next time.Time, err error) {
		err = w.PastUnreadable(tx, func() (err error) {
			next, err = step(tx)
			return err
		})
		return next, err
	}
}

// setAside ends the open tasks and proposals that cannot be read, and tells people.
func (w *Workflow) setAside(tx *store.Tx) (found bool, err error) {
	tasks, err := taskboard.ResetUnreadable(tx)
	if err != nil {
		return false, err
	}
	proposals, err := approvals.ResetUnreadable(tx)
	if err != nil {
		return false, err
	}
	by := audit.System("recovery")
	for _, p := range proposals {
		if err := w.endUnreadable(tx, by, p); err != nil {
			return false, err
		}
	}
	for _, t := range tasks {
		if t.Kind == taskboard.Action && t.Status == taskboard.Todo {
			err = w.Cancel(tx, by, t, unreadable)
		} else {
			err = w.Fail(tx, t, unreadable)
		}
		if err != nil {
			return false, err
		}
	}
	return len(tasks)+len(proposals) > 0, nil
}

func (w *Workflow) endUnreadable(tx *store.Tx, by audit.Actor, p approvals.Proposal) error {
	if p.State == approvals.Running { // its outcome is still to come
		return nil
	}
	p, err := w.callOff(tx, by, p.ID, unreadable)
	if err != nil {
		return err
	}
	if _, err := w.conclude(tx, p, "", Outcome{}); err != nil {
		return err
	}
	return w.Outbox.Notify(tx, Notice(p.ID, "⚠️ "+p.ID+" was withdrawn, as "+unreadable+". It did not run; ask for it again."))
}
