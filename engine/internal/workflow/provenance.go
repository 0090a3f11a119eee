package workflow

import (
	"errors"
	"strings"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/taskboard"
)

// TaskSource returns the source of any foreign text in a task's text and comments. A part
// and a scheduled run have their parent's text.
func TaskSource(q store.Querier, t taskboard.Task) (string, error) {
	source, err := taint.Task(t.ID).Source(q)
	if err != nil || source != "" || t.Parent == "" || !t.Part && !t.Scheduled {
		return source, err
	}
	parent, err := taskboard.Get(q, t.Parent)
	if err != nil {
		return "", err
	}
	return TaskSource(q, parent)
}

// resultSource returns the source of any foreign text in what a task ended with.
func resultSource(q store.Querier, t taskboard.Task) (string, error) {
	source, err := taint.Result(t.ID).Source(q)
	if err != nil || source != "" || answeredByPerson(t) {
		return source, err
	}
	return TaskSource(q, t)
}

// answeredByPerson reports whether a task's result is a person's own words, whatever the task said.
func answeredByPerson(t taskboard.Task) bool {
	return t.Status == taskboard.Done && t.Kind != taskboard.Collector && strings.HasPrefix(t.Assignee, "@")
}

// markResult marks what a run leaves as its task's result, if the run has read foreign text.
func markResult(tx *store.Tx, r journal.Run) error {
	source, err := taint.Conversation(r.Conversation).Source(tx)
	return errors.Join(err, taint.Result(r.Task).Mark(tx, source))
}

// TaskInput returns the input with which an agent starts a task in a conversation, and
// gives that the addresses which come with the task.
func (f *Workflow) TaskInput(tx *store.Tx, t taskboard.Task, c journal.Conversation) (in journal.Input, err error) {
	in = journal.Input{Conversation: c.ID, Task: t.ID, Trigger: t.Title, Files: t.Files}
	if in.Source, err = TaskSource(tx, t); err != nil {
		return in, err
	}
	if in.Source == "" {
		err = taint.Remember(tx, c.ID, t.Text, true)
	}
	if err == nil && t.Asker.Run != "" {
		err = passOn(tx, t.Asker.Run, c.ID)
	}
	if t.RootRun != "" {
		in.ParentRun = t.Asker.Run
	}
	brief, briefErr := f.Brief(tx, t)
	in.Text = brief
	return in, errors.Join(err, briefErr)
}

// passOn gives a conversation what is known of the one whose run has handed it work: the
// addresses that it was given, and whether it holds private material, which the task may quote.
func passOn(tx *store.Tx, run string, to int64) error {
	asker, err := journal.GetRun(tx, run)
	if err != nil {
		return err
	}
	private, err := journal.PrivateMaterial(tx, asker.Conversation)
	if err != nil {
		return err
	}
	if err := Receive(tx, to, Material{Private: private}); err != nil {
		return err
	}
	return taint.PassOn(tx, asker.Conversation, to)
}
