package flow

import (
	"errors"

	"countersign/channel"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/trial"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

// endTrial makes the report the task's result, however the run went, and throws its
// conversation away.
func (f *Flow) endTrial(tx *store.Tx, by audit.Stamp, t taskboard.Task, r journal.Run, answer string) error {
	report, err := trial.Finish(tx, r, answer)
	if err == nil && !t.Quiet() && !t.ReportTo.IsZero() {
		err = f.postResult(tx, t, channel.Plain(report), nil)
	}
	return errors.Join(err, journal.Close(tx, r.Conversation, ""), f.endTask(tx, by, t.ID, taskboard.Done, report))
}
