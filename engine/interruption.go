package engine

import (
	"errors"
	"time"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/taskboard"
)

// Leftovers returns the ids of the runs and approved calls that [Engine.Run] will take up,
// and of the proposals and runs whose call it will find cut off. Call it before that.
func (e *Engine) Leftovers(q store.Querier) (resumed, unknown []string, err error) {
	open, openErr := journal.OpenRuns(q)
	inCalls, callsErr := journal.RunsInCalls(q)
	approved, approvedErr := approvals.IDsIn(q, approvals.Approved)
	cut, cutErr := approvals.IDsIn(q, approvals.Running)
	for _, run := range open {
		resumed = append(resumed, "run "+run.ID)
	}
	for _, id := range approved {
		resumed = append(resumed, "action "+id)
	}
	for _, id := range cut {
		unknown = append(unknown, "action "+id)
	}
	for _, id := range inCalls {
		unknown = append(unknown, "a call of run "+id)
	}
	return resumed, unknown, errors.Join(openErr, callsErr, approvedErr, cutErr)
}

// ClockJumped mends the stored times after the wall clock has jumped by d.
func (e *Engine) ClockJumped(tx *store.Tx, d time.Duration) error {
	// The budget's day may be another now. A run that still has none parks again.
	_, err := journal.Unpark(tx, true)
	if d < 0 {
		err = errors.Join(err, e.Approvals.Rewind(tx), relay.Rewind(tx, -d))
	}
	return errors.Join(err, taskboard.ClockJumped(tx, d))
}
