package workflow

import (
	"cmp"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

// Recap tells the conversation of a task's thread what the task is and what has come of it, unless the
// task has not changed since that conversation last had a message.
func Recap(tx *store.Tx, c journal.Conversation, t taskboard.Task) error {
	heard, err := journal.LastHeard(tx, c.ID)
	if err != nil || !heard.Before(t.UpdatedAt) {
		return err
	}
	ofText, err := TaskSource(tx, t)
	if err != nil {
		return err
	}
	ofResult, err := resultSource(tx, t)
	if err != nil {
		return err
	}
	content := "[Countersign] This thread is about task " + t.ID + " (for " + t.Assignee + "), which is " + t.Standing() + ". Its text:\n" + taint.Frame(ofText, t.Text)
	if t.Result != "" {
		content += "\nIts result:\n" + taint.Frame(ofResult, text.Shorten(t.Result, maxResultForAgent))
		if err := Receive(tx, c.ID, Material{Private: "the result of task " + t.ID}); err != nil {
			return err
		}
	}
	return journal.Queue(tx, journal.Input{Conversation: c.ID, Text: content, Source: cmp.Or(ofText, ofResult), Passive: true, News: true})
}
