package workflow

import (
	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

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

// An Assessor adds opinions to what people decide on. It cannot decide, or undo a brake.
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
	// VoidConsent is called after people have changed. It takes back what rests on the word of someone who may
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
