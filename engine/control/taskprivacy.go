package control

import (
	"countersign/approvals"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/taskboard"
)

// IsPrivateTask reports whether a task comes from its requester's direct chat. One that runs an approved call has no
// chat of its own, and counts as private unless the run that made the call is known to have worked elsewhere.
func IsPrivateTask(q store.Querier, t taskboard.Task) bool {
	// The security agent reads everyone's runs, and may quote them.
	if t.Assessed != nil {
		return true
	}
	if t.Kind != taskboard.Action || t.Requester == "" {
		return t.PrivateTo() != ""
	}
	p, err := approvals.Get(q, t.Proposal)
	if err != nil {
		return true
	}
	run, err := journal.GetRun(q, p.Run)
	if err != nil {
		return true
	}
	c, err := journal.GetConversation(q, run.Conversation)
	return err != nil || c.Owner() != ""
}
