package workflow

import (
	"slices"
	"strings"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

// Comment adds a person's comment. Each agent that is working on the task, or on one below it, reads that before its next step.
func (w *Workflow) Comment(tx *store.Tx, by audit.Actor, t taskboard.Task, content string) error {
	if err := taskboard.AddComment(tx, by, t, content); err != nil {
		return err
	}
	content = "[Countersign] Comment on " + t.ID + " by " + by.Name + ": " + content
	return tellAgents(tx, t, journal.Input{Text: content, Author: by.Name, Passive: true, Supersedes: true})
}

// CommentFromOutside is [Workflow.Comment] for foreign text. It marks the task and the conversation that reads it. As
// it can come at any rate, it holds up no call and no answer.
func CommentFromOutside(tx *store.Tx, by audit.Actor, t taskboard.Task, source, content string) error {
	if err := taskboard.AddComment(tx, by, t, content); err != nil {
		return err
	}
	if err := taint.Task(t.ID).Mark(tx, source); err != nil {
		return err
	}
	content = "[Countersign] Comment on " + t.ID + " by " + by.Name + ":\n" + taint.Frame(source, content)
	return tellAgents(tx, t, journal.Input{Text: content, Source: source, Passive: true, News: true})
}

// tellAgents is tellAgent for a task and all open ones below it. The depth to which work can be handed down bounds it.
func tellAgents(tx *store.Tx, t taskboard.Task, in journal.Input) error {
	if t.Kind == taskboard.Recurring { // see commentsFor
		return nil
	}
	if t.Kind == taskboard.Work && t.Status == taskboard.InProgress {
		if err := tellAgent(tx, t, in); err != nil {
			return err
		}
	}
	children, err := taskboard.OpenChildren(tx, t.ID)
	for _, child := range children {
		if err := tellAgents(tx, child, in); err != nil {
			return err
		}
	}
	return err
}

func tellAgent(tx *store.Tx, t taskboard.Task, in journal.Input) error {
	runs, err := journal.LatestRuns(tx, t.ID, 1)
	if err != nil || len(runs) == 0 {
		return err
	}
	if in.Conversation, in.Task = runs[0].Conversation, t.ID; !in.Passive {
		in.ParentRun = runs[0].ID
	}
	return Queue(tx, in)
}

// commentsFor returns the newest comments that a task's agent is to read, oldest first: the task's own, and those on the
// tasks above it. Of the latter, only a part gets all. The others get what people wrote, as no mark follows the rest there.
// A schedule's comments reach none of its runs, as their authors do not count as having asked for those.
func commentsFor(q store.Querier, t taskboard.Task) (comments []taskboard.Comment, err error) {
	// A parent is older than its child, so this ends.
	for all := true; ; {
		own, err := taskboard.Comments(q, t.ID, briefComments)
		if err != nil {
			return nil, err
		}
		comments = append(comments, slices.DeleteFunc(own, func(c taskboard.Comment) bool { return !all && !isPerson(c.Author) })...)
		if t.Parent == "" {
			break
		}
		all = all && t.Part
		if t, err = taskboard.Get(q, t.Parent); err != nil {
			return nil, err
		}
		if t.Kind == taskboard.Recurring {
			break
		}
	}
	slices.SortStableFunc(comments, func(a, b taskboard.Comment) int { return a.At.Compare(b.At) })
	return comments[max(0, len(comments)-briefComments):], nil
}

func isPerson(actor string) bool { return actor == "operator" || strings.HasPrefix(actor, "person:") }
