package workflow

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"time"

	"countersign/approvals"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// A Question is a proposal that no agent made.
type Question struct {
	// Kind says what its approval does. It stands where a call has its tool.
	Kind string
	Text string
	// From says who asks, and Why completes "It needs approval because".
	From, Why string
	// Key makes the same question, while it is open, share one card. Empty means that it is new.
	Key string
	// Deadline is as in [approvals.Request].
	Deadline time.Time
}

// ScriptQuestion is the kind whose approval only tells the script that asked.
const ScriptQuestion = "ask"

// Ask puts a question to the approvers.
func (f *Workflow) Ask(tx *store.Tx, by audit.Actor, q Question) (approvals.Proposal, error) {
	q.Text = tx.Scrub(q.Text)
	args, err := json.Marshal(map[string]string{"question": q.Text})
	if err != nil {
		return approvals.Proposal{}, err
	}
	draft := approvals.Request{
		Action:  approvals.Action{Tool: q.Kind, Args: args, Precondition: cmp.Or(q.Key, rand.Text())},
		Summary: text.Line(q.Text, 200), Trigger: q.From, Deadline: q.Deadline,
	}
	return f.Approvals.Stage(tx, by, draft, approvals.Result{Rule: approvals.Approve, Why: q.Why}, approvals.Waiter{})
}

// answered carries out an approved question, in the transaction of the decision.
func (f *Workflow) answered(tx *store.Tx, by audit.Actor, p approvals.Proposal) (approvals.Proposal, error) {
	if err := approvals.Start(tx, by, p); err != nil {
		return p, err
	}
	failure, err := f.answer(tx, by, p)
	if err != nil {
		return p, err
	}
	if failure != "" {
		return f.Approvals.Finish(tx, by, p.ID, approvals.Failed, failure)
	}
	return f.Approvals.Finish(tx, by, p.ID, approvals.Done, "")
}

func (f *Workflow) answer(tx *store.Tx, by audit.Actor, p approvals.Proposal) (failure string, err error) {
	switch p.Tool {
	case ScriptQuestion:
		return "", nil
	case raiseQuestion:
		return "", raiseLimit(tx, by, p.Precondition)
	case quarantineQuestion:
		return "", f.quarantine(tx, by, p.Precondition, p.Summary, nil)
	}
	for _, hook := range f.Hooks.Answerers {
		if hook.QuestionKind() == p.Tool {
			return hook.Answer(tx, by, p)
		}
	}
	return "this build has no module that could carry it out", nil
}
