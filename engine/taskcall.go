package engine

import (
	"context"
	"errors"

	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

// taskCallBatch is how many calls of one runbook are staged in one transaction.
const taskCallBatch = 50

// stageTaskCalls takes the ready tasks that call a runbook through the gate.
func (x *executor) stageTaskCalls(ctx context.Context) error {
	runbooks, err := taskboard.ReadyAssignees(x.DB, taskboard.Runbook)
	for _, runbook := range runbooks {
		err = errors.Join(err, x.DB.Write(ctx, func(tx *store.Tx) error {
			return x.Workflow.PastUnreadable(tx, func() error { return x.stageCallsOf(ctx, tx, runbook) })
		}))
	}
	return err
}

func (x *executor) stageCallsOf(ctx context.Context, tx *store.Tx, runbook string) error {
	pauses, err := workflow.LoadPauses(tx)
	if err != nil || pauses.Covers(runbook) {
		return err
	}
	ready, err := taskboard.Ready(tx, taskboard.Runbook, runbook, taskCallBatch)
	if err != nil {
		return err
	}
	for _, t := range ready {
		by := audit.System("task:" + t.ID)
		cause, broken := tx.Try(func() error {
			request, evaluation, err := x.gate.DecideTaskCall(ctx, tx, t)
			if err != nil {
				return err
			}
			return x.Workflow.StageTaskCall(tx, by, t, request, evaluation)
		})
		if broken != nil {
			return broken
		}
		if cause == nil {
			continue
		}
		if err := x.Workflow.RefuseTaskCall(tx, by, t, cause.Error()); err != nil {
			return err
		}
	}
	return nil
}
