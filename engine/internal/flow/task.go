package flow

import (
	"errors"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/channel/words"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

// ConversationFor returns the conversation in which an agent works on a task: that of
// the chat where it was given, so that the person can follow it up.
func ConversationFor(tx *store.Tx, t taskboard.Task) (journal.Conversation, error) {
	return journal.Open(tx, t.Assignee, t.ReportTo, "")
}

// replyAddress returns where a run's answer goes. Zero means to the operators.
func replyAddress(q store.Querier, c journal.Conversation, task string) (relay.Address, error) {
	if task == "" {
		return c.With, nil
	}
	t, err := taskboard.Get(q, task)
	return t.ReportTo, err
}

// Cancel ends a task, stops its run and withdraws its proposals.
func (f *Flow) Cancel(tx *store.Tx, by audit.Stamp, t taskboard.Task, reason string) error {
	if t.Kind != taskboard.Action {
		return f.endTask(tx, by, t.ID, taskboard.Canceled, reason)
	}
	if t.Status != taskboard.Todo {
		return words.Refuse("%s has started, and an action cannot be called back; its outcome will be reported", t.Proposal)
	}
	return f.FinishAction(tx, by, t.Proposal, Outcome{State: approvals.Failed, Text: "it did not run: " + reason})
}

// Fail ends a task that cannot be started, and says so.
func (f *Flow) Fail(tx *store.Tx, t taskboard.Task, cause string) error {
	text := channel.Plain("⚠️ Task " + t.ID + " failed: " + cause + ".")
	return errors.Join(f.endTask(tx, audit.System("dispatcher"), t.ID, taskboard.Failed, cause),
		f.Alarm(tx, t.ReportTo, relay.Letter{Kind: relay.Notice, Subject: t.ID, Text: text}))
}

// endTask ends a task, and with it whatever was still being done for it.
func (f *Flow) endTask(tx *store.Tx, by audit.Stamp, id string, status taskboard.Status, result string) error {
	ended, err := taskboard.End(tx, by, id, status, result)
	if err != nil || !ended || status == taskboard.Done {
		return err
	}
	reason := "task " + id + " was canceled"
	if status == taskboard.Failed {
		reason = "task " + id + " failed"
	}
	if err := f.abandon(tx, by, approvals.Waiter{Task: id}, reason); err != nil {
		return err
	}
	if err := journal.ShelveTaskInputs(tx, id); err != nil {
		return err
	}
	open, err := journal.OpenRuns(tx)
	for _, r := range open {
		if err == nil && r.Task == id {
			tx.Wake(Topic)
			err = journal.TellToStop(tx, r.ID, reason)
		}
	}
	return err
}

// StopAt stops the person's runs at a place and drops their waiting messages. A run that
// serves a task takes the task with it. It returns how many of each there were.
func (f *Flow) StopAt(tx *store.Tx, by audit.Stamp, at relay.Address) (runs, messages int, err error) {
	busy, err := journal.BusyAt(tx, at)
	if err != nil {
		return 0, 0, err
	}
	open, err := journal.OpenRuns(tx)
	if err != nil {
		return 0, 0, err
	}
	reason := "stopped by " + at.Person
	for _, conversation := range busy {
		dropped, err := journal.DropMessages(tx, conversation)
		if err != nil {
			return 0, 0, err
		}
		messages += dropped
		for _, r := range open {
			if r.Conversation != conversation || r.Stop != "" {
				continue
			}
			runs++
			if err := f.stopRun(tx, by, r, reason); err != nil {
				return 0, 0, err
			}
		}
	}
	return runs, messages, nil
}

func (f *Flow) stopRun(tx *store.Tx, by audit.Stamp, r journal.OpenRun, reason string) error {
	tx.Wake(Topic)
	if err := journal.TellToStop(tx, r.ID, reason); err != nil {
		return err
	}
	if err := audit.Append(tx, by, "run.stop", r.ID, nil); err != nil {
		return err
	}
	if r.Task != "" {
		return f.endTask(tx, by, r.Task, taskboard.Canceled, reason)
	}
	return f.abandon(tx, by, approvals.Waiter{Run: r.ID}, reason)
}
