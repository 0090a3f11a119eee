package control

import (
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/taskboard"
)

// maxCommentsForToken is how many comments a task can have before a program may add no more.
const maxCommentsForToken = 100

func tokenName(token string) string { return "the API token " + token }

// CommentAsToken adds a program's comment, which is foreign text. The caller has checked that the token made the task.
func (c *Control) CommentAsToken(tx *store.Tx, by audit.Actor, token, id, content string) error {
	t, err := taskboard.Get(tx, id)
	if err != nil {
		return err
	}
	comments, err := taskboard.Comments(tx, t.ID, maxCommentsForToken)
	if err != nil {
		return err
	}
	if len(comments) == maxCommentsForToken {
		return refusal.Errorf("task %s has %d comments, which is the limit; make a new task", t.ID, maxCommentsForToken)
	}
	return workflow.CommentFromOutside(tx, by, t, tokenName(token), content)
}

// CancelAsToken is [Control.Cancel] for a program. The caller has checked that the token made the task, and that it is open.
func (c *Control) CancelAsToken(tx *store.Tx, by audit.Actor, token string, t taskboard.Task) error {
	if err := c.Workflow.Cancel(tx, by, t, "canceled by "+tokenName(token)); err != nil {
		return err
	}
	return c.Workflow.TellWhoWaits(tx, t, tokenName(token), "Canceled by "+tokenName(token)+".")
}
