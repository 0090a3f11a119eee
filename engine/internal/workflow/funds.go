package workflow

import (
	"countersign/engine/budget"
	"countersign/store"
	"countersign/taskboard"
)

// TaskFunds returns what a task's runs may still reserve, under its own budget or else the default one.
// Without a task there is no limit.
func (f *Workflow) TaskFunds(q store.Querier, id string) (taskboard.Funds, error) {
	if id == "" {
		return taskboard.Funds{}, nil
	}
	funds, err := f.Settings().Tasks.FundsOf(q, id)
	if err != nil {
		return funds, err
	}
	reserved, err := budget.ReservedFor(q, id, !funds.Default)
	funds.Left -= reserved
	return funds, err
}
