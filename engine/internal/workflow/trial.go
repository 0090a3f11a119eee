package workflow

import (
	"errors"

	"countersign/channel"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/trial"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

// endTrial makes the report the task's result, however the run went.
func (f *Workflow) endTrial(tx *store.Tx, by audit.Actor, t taskboard.Task, r journal.Run, answer string) error {
	report, err := trial.Finish(tx, r, answer)
	if err == nil && !t.Quiet() && !t.ReportTo.IsZero() {
		err = f.postResult(tx, t, channel.Plain(report), nil)
	}
	return errors.Join(err, f.EndTask(tx, by, t.ID, taskboard.Done, report))
}

// discardTrial closes the conversation of a trial's run, so that a reopened trial starts afresh.
// A run that a nudge has stopped keeps it for the next, which is queued there.
func discardTrial(tx *store.Tx, r journal.Run) error {
	if goesOn, err := journal.TaskHasInputs(tx, r.Task); err != nil || goesOn && r.State == journal.Stopped {
		return err
	}
	return journal.Close(tx, r.Conversation, "")
}
