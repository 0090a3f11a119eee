package workflow

import (
	"slices"

	"countersign/approvals"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/taskboard"
)

// Lineage returns the run's conversation, and then each one from which its work was handed down.
func Lineage(q store.Querier, r journal.Run) ([]int64, error) {
	conversations := []int64{r.Conversation}
	// A task's asker is older than the task, so this ends.
	for r.Task != "" {
		t, err := taskboard.Get(q, r.Task)
		if err == nil && t.Asker.Run != "" {
			r, err = journal.GetRun(q, t.Asker.Run)
		}
		// Retention keeps these while the work is open, but a task can be reopened after they have gone.
		if refusal.Is(err) || err == nil && t.Asker.Run == "" {
			break
		}
		if err != nil {
			return nil, err
		}
		if !slices.Contains(conversations, r.Conversation) {
			conversations = append(conversations, r.Conversation)
		}
	}
	return conversations, nil
}

// OwnerOf returns the person from whose direct chat a proposal comes, or "" if it is shared.
func OwnerOf(q store.Querier, p approvals.Proposal) (string, error) {
	if p.Kind() == approvals.ManualCall {
		waiting, err := approvals.WaitingConversations(q, p.ID)
		if err != nil || len(waiting) == 0 {
			return "", err
		}
		c, err := journal.GetConversation(q, waiting[0])
		return c.Owner(), err
	}
	c, err := journal.ConversationOf(q, p.Run)
	return c.Owner(), err
}
