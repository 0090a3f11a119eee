package workflow

import (
	"cmp"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/taskboard"
)

// Report posts a message about a task to where the task reports. In a room, the first message about a piece
// of work opens a thread, and the others go into it. The task may have ended.
func (w *Workflow) Report(tx *store.Tx, t taskboard.Task, msg relay.Outgoing) (err error) {
	if msg.Work, err = taskboard.WorkOf(tx, t); err != nil {
		return err
	}
	return w.Outbox.Post(tx, t.ReportTo, msg)
}

// escalate is [Workflow.Report] for what the operators must hear of too.
func (w *Workflow) escalate(tx *store.Tx, t taskboard.Task, msg relay.Outgoing) (err error) {
	if msg.Work, err = taskboard.WorkOf(tx, t); err != nil {
		return err
	}
	return w.alert(tx, t.ReportTo, msg)
}

// taskOrChat returns the task with that id. Without an id it returns a stand-in that reports to the conversation's chat.
func taskOrChat(q store.Querier, c journal.Conversation, id string) (taskboard.Task, error) {
	if id == "" {
		return taskboard.Task{Spec: taskboard.Spec{ReportTo: c.With}}, nil
	}
	return taskboard.Get(q, id)
}

// Tell posts a notice to where a run's answer will go.
func (w *Workflow) Tell(tx *store.Tx, r journal.Run, c journal.Conversation, content channel.Text) error {
	return w.TellFrom(tx, r, c, content, relay.Provenance{})
}

// TellFrom is [Workflow.Tell] for a text of which it is known whether it holds anything foreign.
func (w *Workflow) TellFrom(tx *store.Tx, r journal.Run, c journal.Conversation, content channel.Text, from relay.Provenance) error {
	t, err := taskOrChat(tx, c, r.Task)
	if err != nil {
		return err
	}
	return w.Report(tx, t, relay.Outgoing{Kind: relay.Notice, Subject: cmp.Or(r.Task, r.ID), Text: content, Provenance: from})
}
