package workflow

import (
	"errors"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

// StopAt stops the person's runs at a place and drops their waiting messages. A run that
// serves a task takes the task with it. It returns how many of each there were.
func (f *Workflow) StopAt(tx *store.Tx, by audit.Actor, at relay.Address) (runs, messages int, err error) {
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

func (f *Workflow) stopRun(tx *store.Tx, by audit.Actor, r journal.OpenRun, reason string) error {
	tx.Wake(Topic)
	if err := journal.TellToStop(tx, r.ID, reason); err != nil {
		return err
	}
	if err := audit.Append(tx, by, "run.stop", r.ID, nil); err != nil {
		return err
	}
	if r.Task != "" {
		return f.EndTask(tx, by, r.Task, taskboard.Canceled, reason)
	}
	run, err := journal.GetRun(tx, r.ID)
	if err != nil {
		return err
	}
	made, err := taskboard.MadeUnder(tx, run.Root)
	for _, t := range made {
		if err == nil && t.Asker.Run == r.ID && t.Asker.Conversation != 0 {
			err = errors.Join(taskboard.Disown(tx, t), f.EndTask(tx, by, t.ID, taskboard.Canceled, reason))
		}
	}
	return errors.Join(err, f.abandon(tx, by, approvals.Waiter{Run: r.ID}, reason))
}
