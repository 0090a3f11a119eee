package flow

import (
	"errors"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel"
	"countersign/engine/agent"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/trial"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

// StateOf returns "active", "draft", "paused" or "quarantined".
func StateOf(q store.Querier, a *agent.Agent) (string, error) {
	quarantined, guardErr := guard.Holds(q, a.ID)
	pauses, err := journal.LoadPauses(q)
	state := "active"
	switch {
	case quarantined:
		state = "quarantined"
	case a.Draft:
		state = "draft"
	case pauses.Covers(a.ID):
		state = "paused"
	}
	return state, errors.Join(guardErr, err)
}

// OutcomeOf says what became of a call, and of its proposal if it was staged.
func OutcomeOf(q store.Querier, c journal.Call) (string, error) {
	if c.Proposal == "" {
		return string(c.State), nil
	}
	p, err := approvals.Get(q, c.Proposal)
	return "staged as " + p.ID + ", which is " + string(p.State), err
}

// endTrial makes the report the task's result, however the run went, and throws its
// conversation away.
func (f *Flow) endTrial(tx *store.Tx, by audit.Stamp, t taskboard.Task, r journal.Run, answer string) error {
	report, err := trial.Finish(tx, r, answer)
	if err == nil && !t.Quiet() && !t.ReportTo.IsZero() {
		err = f.postResult(tx, t, channel.Plain(report), nil)
	}
	return errors.Join(err, journal.Close(tx, r.Conversation, ""), f.endTask(tx, by, t.ID, taskboard.Done, report))
}
