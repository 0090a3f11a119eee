package engine

import (
	"context"
	"errors"
	"fmt"

	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/words"
	"countersign/taskboard"
)

func limit(setting, format string, args ...any) *ending {
	return &ending{state: journal.Limited, cause: fmt.Sprintf(format, args...) + ". Ask for less at once, or raise " + setting}
}

func (r *runner) mayGoOn(ctx context.Context) error {
	// Read afresh, so that a stricter policy holds from the next call on.
	r.agent = r.parts.Roster().Get(r.run.Agent)
	switch {
	case r.run.Stop != "" || errors.Is(context.Cause(r.stopping), errStopped):
		return &ending{state: journal.Stopped}
	case r.service.Err() != nil:
		return r.service.Err()
	case r.agent == nil:
		return &ending{state: journal.Failed, cause: "the agent " + r.run.Agent + " no longer exists; choose another"}
	case errors.Is(context.Cause(ctx), errOvertime):
		return limit("limits.run_time", "it reached its time limit of %s", words.Duration(r.agent.Limits.RunTime))
	}
	return r.unlessPaused(r.db)
}

func (r *runner) unlessPaused(q store.Querier) error {
	pauses, err := journal.LoadPauses(q)
	if err == nil && pauses.Covers(r.run.Agent) {
		return errPaused
	}
	return err
}

// withinBudget ends a run whose task has spent its budget, or cannot tell whether it has.
func (r *runner) withinBudget() error {
	funds, err := taskboard.FundsOf(r.db, r.run.Task)
	switch {
	case err != nil || funds.Budget == 0:
		return err
	case funds.Spent():
		return limit("the task's budget", "it has used its budget of %s", taskboard.Dollars(funds.Budget))
	case !r.run.CostKnown:
		return &ending{state: journal.Limited, cause: "the task has a budget, and the model's price is unknown; set free or price under [model]"}
	}
	return nil
}
