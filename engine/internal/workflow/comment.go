package workflow

import (
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

// CommentFromOutside is [Workflow.Comment] for foreign text. It marks the task, and the conversation that reads it.
func CommentFromOutside(tx *store.Tx, by audit.Actor, t taskboard.Task, source, content string) error {
	if err := taskboard.AddComment(tx, by, t, content); err != nil {
		return err
	}
	if err := taint.Task(t.ID).Mark(tx, source); err != nil {
		return err
	}
	if t.Kind != taskboard.Work || t.Status != taskboard.InProgress {
		return nil
	}
	content = "[Countersign] Comment on " + t.ID + " by " + by.Name + ":\n" + taint.Frame(source, content)
	return tellAgent(tx, t, journal.Input{Text: content, Source: source, Passive: true, News: true})
}

// Comment adds a comment. An agent that is working on the task sees it with its next input.
func (w *Workflow) Comment(tx *store.Tx, by audit.Actor, t taskboard.Task, content string) error {
	if err := taskboard.AddComment(tx, by, t, content); err != nil {
		return err
	}
	if t.Kind != taskboard.Work || t.Status != taskboard.InProgress {
		return nil
	}
	return tellAgent(tx, t, journal.Input{Text: "[Countersign] Comment on " + t.ID + " by " + by.Name + ": " + content, Author: by.Name, Passive: true})
}

func tellAgent(tx *store.Tx, t taskboard.Task, in journal.Input) error {
	runs, err := journal.LatestRuns(tx, t.ID, 1)
	if err != nil || len(runs) == 0 {
		return err
	}
	if in.Conversation = runs[0].Conversation; !in.Passive {
		in.Task, in.ParentRun = t.ID, runs[0].ID
	}
	return Queue(tx, in)
}
