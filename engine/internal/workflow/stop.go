package workflow

import (
	"cmp"
	"slices"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/taskboard"
)

// StopAt stops the person's runs at a place and drops their waiting messages. A run that
// serves a task takes the task with it. It returns how many of each there were.
func (w *Workflow) StopAt(tx *store.Tx, by audit.Actor, at relay.Address) (runs, messages int, err error) {
	busy, err := journal.BusyAt(tx, at)
	if err != nil {
		return 0, 0, err
	}
	open, err := journal.OpenRuns(tx)
	if err != nil {
		return 0, 0, err
	}
	if messages, err = journal.DropMessages(tx, busy); err != nil {
		return 0, 0, err
	}
	for _, r := range open {
		if r.Stop != "" || !slices.Contains(busy, r.Conversation) {
			continue
		}
		runs++
		if err := w.stopRun(tx, by, r, "stopped by "+at.Person); err != nil {
			return 0, 0, err
		}
	}
	return runs, messages, nil
}

// StopRun stops one run, and with it the task that it serves.
func (w *Workflow) StopRun(tx *store.Tx, by audit.Actor, r journal.Run, reason string) error {
	return w.stopRun(tx, by, journal.OpenRun{ID: r.ID, Task: r.Task}, reason)
}

// TellStopped tells those who wait for a run's answer that someone else has stopped it.
func (w *Workflow) TellStopped(tx *store.Tx, r journal.Run, who string) error {
	c, err := journal.GetConversation(tx, r.Conversation)
	if err != nil {
		return err
	}
	return w.Tell(tx, r, c, channel.Plain(text.Sentence(r.Agent+" was stopped by "+who+" (run "+r.ID+")")))
}

func (w *Workflow) stopRun(tx *store.Tx, by audit.Actor, r journal.OpenRun, reason string) error {
	tx.Wake(Topic)
	if err := journal.TellToStop(tx, r.ID, reason); err != nil {
		return err
	}
	if err := audit.Append(tx, by, "run.stop", r.ID, nil); err != nil {
		return err
	}
	if r.Task != "" {
		return w.EndTask(tx, by, r.Task, taskboard.Canceled, reason)
	}
	run, err := journal.GetRun(tx, r.ID)
	if err != nil {
		return err
	}
	made, err := taskboard.MadeUnder(tx, run.Root)
	if err != nil {
		return err
	}
	for _, t := range made {
		if t.Asker.Run != r.ID || t.Asker.Conversation == 0 {
			continue
		}
		if err := taskboard.Disown(tx, t); err != nil {
			return err
		}
		if err := w.EndTask(tx, by, t.ID, taskboard.Canceled, reason); err != nil {
			return err
		}
	}
	return w.abandon(tx, by, approvals.Waiter{Run: r.ID}, reason)
}

// Unfinished is the work that a backup had caught under way.
type Unfinished struct {
	// Unknown and Pending are proposals, Stopped tasks or else runs, and the rest tasks.
	Unknown, Pending, Stopped, Skipped, Ready []string
	// Unsent counts messages to people, and Unanswered those from people.
	Unsent, Unanswered int
}

// Restored pauses every agent, and ends what may have gone on after the backup was made.
func (w *Workflow) Restored(tx *store.Tx, by audit.Actor) (u Unfinished, err error) {
	if err := journal.Pause(tx, ""); err != nil {
		return u, err
	}
	if err := w.Approvals.Restored(tx); err != nil {
		return u, err
	}
	// This drops the old messages. Those that the later steps queue are new, and do go out.
	if u.Unsent, err = w.Outbox.Restored(tx); err != nil {
		return u, err
	}
	if err := approvals.DoubtSteps(tx, by); err != nil {
		return u, err
	}
	unfinished := Outcome{State: approvals.Unknown, Text: "it had not finished when the backup that has been restored was made"}
	if u.Unknown, err = w.DoubtActions(tx, by, unfinished); err != nil {
		return u, err
	}
	if u.Stopped, u.Unanswered, err = w.stopAll(tx, by); err != nil {
		return u, err
	}
	if u.Skipped, u.Ready, err = taskboard.Restored(tx, by); err != nil {
		return u, err
	}
	u.Pending, err = approvals.IDsIn(tx, approvals.Pending)
	return u, err
}

// DoubtActions ends every approved call that is stored as running with the unknown outcome o, and returns
// their ids. A read-only call leaves nothing to doubt, and nor does a runbook between two steps.
func (w *Workflow) DoubtActions(tx *store.Tx, by audit.Actor, o Outcome) (ids []string, err error) {
	running, err := approvals.InState(tx, approvals.Running, -1)
	for _, p := range running {
		outcome := cutOff(p, o)
		if outcome.State == approvals.Unknown {
			ids = append(ids, p.ID)
		}
		finish := func() error { return w.FinishAction(tx, by, p.ID, outcome) }
		if err := OrElse(tx, finish, func(string) error { return w.WriteOff(tx, by, p, o.Text) }); err != nil {
			return nil, err
		}
	}
	return ids, err
}

// stopAll tells every run to stop and drops the waiting messages. The service ends those runs
// when it starts, which makes their running calls unknown.
func (w *Workflow) stopAll(tx *store.Tx, by audit.Actor) (stopped []string, dropped int, err error) {
	open, err := journal.OpenRuns(tx)
	if err != nil {
		return nil, 0, err
	}
	for _, r := range open {
		if r.Stop != "" {
			continue
		}
		stopped = append(stopped, cmp.Or(r.Task, r.ID))
		if err := w.stopRun(tx, by, r, "stopped by a restore, as it may have finished after the backup was made"); err != nil {
			return nil, 0, err
		}
	}
	dropped, err = journal.DropAllMessages(tx)
	return stopped, dropped, err
}
