package workflow

import (
	"slices"

	"countersign/approvals"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/taskboard"
)

// SentAFile starts the note by which a model learns of an upload.
const SentAFile = "The person sent a file"

// NewRequest returns a request for an action, in the words of its tool's plan.
func NewRequest(action approvals.Action, plan tool.Plan) approvals.Request {
	return approvals.Request{
		Action: action, Summary: plan.Summary, Diff: plan.Diff, Notes: slices.Clone(plan.Notes), Picture: plan.Picture,
		Wording: approvals.Wording{Title: plan.Title, Runs: plan.Runs, Shown: plan.Shown, Covers: plan.Covers, Scope: plan.Scope},
	}
}

// About describes the outside event that a task, or one above it, was made for. Without one, it is "".
func About(q store.Querier, task string) (string, error) {
	// A parent is older than its child, so this ends.
	for task != "" {
		t, err := taskboard.Get(q, task)
		if refusal.Is(err) { // retention has taken it
			break
		}
		if err != nil {
			return "", err
		}
		if t.Event != nil {
			return t.Event.About, nil
		}
		task = t.Parent
	}
	return "", nil
}
