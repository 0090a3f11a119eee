package tasks

import (
	"context"

	"countersign/engine/internal/trial"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/taskboard"
)

// StartTrial returns the Run of agent_trial, which hands a task down like task_create does.
func StartTrial() func(context.Context, tool.Call) (tool.Result, error) {
	return changing(func(tx *store.Tx, c caller, args struct{ ID, Prompt string }) (string, error) {
		a, err := c.Flow.Agents().Named(args.ID)
		if err == nil {
			err = a.CheckTrial(false)
		}
		if err != nil {
			return "", err
		}
		funds, err := taskboard.FundsOf(tx, c.task.ID)
		if err != nil {
			return "", err
		}
		s := trial.Spec(a.ID, args.Prompt)
		if funds.Budget > 0 {
			s.BudgetNano = min(s.BudgetNano, funds.Left/2)
		}
		return c.handDown(tx, s, taskboard.Origin{Trial: true})
	})
}
