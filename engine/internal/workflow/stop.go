package workflow

import (
	"cmp"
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

// Unfinished is the work that a backup had caught under way.
type Unfinished struct {
	// Unknown and Pending are proposals, Stopped tasks or else runs, and the rest tasks.
	Unknown, Pending, Stopped, Skipped, Ready []string
	// Unsent counts messages to people, and Unanswered those from people.
	Unsent, Unanswered int
}

// Restored pauses every agent, and ends what may have gone on after the backup was made.
func (f *Workflow) Restored(tx *store.Tx, by audit.Actor) (u Unfinished, err error) {
	if err := errors.Join(journal.Pause(tx, ""), f.Approvals.Restored(tx)); err != nil {
		return u, err
	}
	// What is queued from here on is news, and does go out.
	if u.Unsent, err = f.Outbox.Restored(tx); err != nil {
		return u, err
	}
	if u.Unknown, err = f.doubtActions(tx, by); err != nil {
		return u, err
	}
	if u.Stopped, u.Unanswered, err = f.stopAll(tx, by); err != nil {
		return u, err
	}
	if u.Skipped, u.Ready, err = taskboard.Restored(tx, by); err != nil {
		return u, err
	}
	pending, err := approvals.InState(tx, approvals.Pending, -1)
	for _, p := range pending {
		u.Pending = append(u.Pending, p.ID)
	}
	return u, err
}

func (f *Workflow) doubtActions(tx *store.Tx, by audit.Actor) (ids []string, err error) {
	o := Outcome{State: approvals.Unknown, Text: "it had not finished when the backup that has been restored was made"}
	cut, err := approvals.InState(tx, approvals.Running, -1)
	for _, p := range cut {
		ids = append(ids, p.ID)
		err = errors.Join(err, OrElse(tx, func() error { return f.FinishAction(tx, by, p.ID, o) },
			func(string) error { return f.WriteOff(tx, by, p, o.Text) }))
	}
	return ids, err
}

// stopAll leaves it to the service's start to end the runs, which makes their running calls unknown.
func (f *Workflow) stopAll(tx *store.Tx, by audit.Actor) (stopped []string, dropped int, err error) {
	open, err := journal.OpenRuns(tx)
	var conversations []int64
	for _, r := range open {
		conversations = append(conversations, r.Conversation)
		if r.Stop == "" {
			stopped = append(stopped, cmp.Or(r.Task, r.ID))
			err = errors.Join(err, f.stopRun(tx, by, r, "stopped by a restore, as it may have finished after the backup was made"))
		}
	}
	turns, turnsErr := journal.Turns(tx)
	for _, turn := range turns {
		conversations = append(conversations, turn.Conversation)
	}
	for _, id := range conversations {
		n, dropErr := journal.DropMessages(tx, id)
		dropped, err = dropped+n, errors.Join(err, dropErr)
	}
	return stopped, dropped, errors.Join(err, turnsErr)
}
