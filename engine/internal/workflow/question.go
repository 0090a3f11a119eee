package workflow

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"time"

	"countersign/approvals"
	"countersign/engine/mcp"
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
	return f.Book.Stage(tx, by, draft, approvals.Result{Rule: approvals.Approve, Why: q.Why}, approvals.Waiter{})
}

// answered carries out an approved question, in the transaction of the decision.
func (f *Workflow) answered(tx *store.Tx, by audit.Actor, p approvals.Proposal) (approvals.Proposal, error) {
	if err := approvals.Start(tx, by, p); err != nil {
		return p, err
	}
	var err error
	switch p.Tool {
	case mcp.ChangeQuestion:
		var accepted bool
		if accepted, err = mcp.AcceptCard(tx, by, p); err == nil && !accepted {
			return f.Book.Finish(tx, by, p.ID, approvals.Failed, "the server no longer offers what this card shows, so nothing was accepted")
		}
	case raiseQuestion:
		err = raiseLimit(tx, by, p.Precondition)
	case quarantineQuestion:
		err = f.quarantine(tx, by, p.Precondition, p.Summary, nil)
	}
	if err != nil {
		return p, err
	}
	return f.Book.Finish(tx, by, p.ID, approvals.Done, "")
}
