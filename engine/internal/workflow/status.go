package workflow

import (
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/taskboard"
)

// StatusOf returns the subject and the address of the status message for a task, or without one for the
// run with that id in a conversation. The subject is "" for work that nobody is watching, such as a schedule's.
func StatusOf(q store.Querier, task, run string, c journal.Conversation) (relay.Status, error) {
	if task == "" {
		return relay.Status{Subject: run, To: c.With}, nil
	}
	t, err := taskboard.Get(q, task)
	if err != nil {
		return relay.Status{}, err
	}
	work, err := taskboard.WorkOf(q, t)
	if err != nil || work == "" {
		return relay.Status{}, err
	}
	if t, err = taskboard.Get(q, work); err != nil || t.Scheduled || t.Token != "" || t.Assessed != nil {
		return relay.Status{}, err
	}
	return relay.Status{Subject: work, To: t.ReportTo}, nil
}

// IsWorking reports whether a task, or one below it, has a run or a call that is under way or about to start. One that only
// waits for people or for its time has not.
func IsWorking(q store.Querier, t taskboard.Task) (bool, error) {
	if t.Claim != "" || t.Kind == taskboard.Work && t.Status == taskboard.Todo && t.DueAt.IsZero() {
		return true, nil
	}
	children, err := taskboard.OpenChildren(q, t.ID)
	for _, child := range children {
		if working, err := IsWorking(q, child); err != nil || working {
			return working, err
		}
	}
	return false, err
}
