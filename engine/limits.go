package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"countersign/engine/budget"
	"countersign/engine/internal/gate"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

func limit(setting, format string, args ...any) *ending {
	return &ending{state: journal.Limited, cause: fmt.Sprintf(format, args...), setting: setting}
}

// mayGoOn is asked before each step. It returns an [ending], or an error that leaves the run open, or nil.
func (r *runner) mayGoOn(ctx context.Context) error {
	// Read afresh, so that a stricter policy holds from the next call on.
	r.readAgent()
	switch {
	case r.run.Stop != "" || errors.Is(context.Cause(r.stopping), errStopped):
		return &ending{state: journal.Stopped}
	case r.service.Err() != nil:
		return r.service.Err()
	case r.agent == nil:
		return &ending{state: journal.Failed, cause: "the agent " + r.run.Agent + " no longer exists; choose another"}
	case errors.Is(context.Cause(ctx), errOvertime):
		return limit("limits.run_time", "it reached its time limit of %s", text.Duration(r.agent.Limits.RunTime))
	}
	if err := r.unlessRemoved(r.DB); err != nil {
		return err
	}
	if err := r.unlessIdle(); err != nil {
		return err
	}
	return r.unlessPaused(r.DB)
}

// unlessIdle ends a run, other than a trial or an assessment, whose agent has since become a draft or the security agent.
func (r *runner) unlessIdle() error {
	if r.agent.Idle() == "" || r.isTrial() {
		return nil
	}
	if !r.agent.Draft && r.run.Task != "" {
		if t, err := taskboard.Get(r.DB, r.run.Task); err != nil || t.Assessed != nil {
			return err
		}
	}
	return &ending{state: journal.Failed, cause: r.agent.Idle()}
}

func (r *runner) unlessPaused(q store.Querier) error {
	pauses, err := workflow.LoadPauses(q)
	if err == nil && pauses.Covers(r.run.Agent) {
		return errPaused
	}
	return err
}

// reserve sets the worst case of the next model call aside. It ends a run whose task
// cannot afford that, and parks one that the day's limits cannot.
func (r *runner) reserve(worst int64) error {
	claim := budget.Claim{Run: r.run.ID, Agent: r.run.Agent, Task: r.run.Task, Nano: worst}
	if r.run.Task != "" {
		t, err := taskboard.Get(r.DB, r.run.Task)
		if err != nil {
			return err
		}
		claim.Unattended = t.RunsUnattended()
	}
	limits := r.Settings().Limits(r.run.Agent, time.Now())
	claim.Day = limits[0].Day
	if worst == 0 {
		// A free call reserves nothing, and so needs no write.
		short, err := claim.Check(r.DB, limits)
		if err != nil {
			return err
		}
		if short == nil {
			return r.unlessTaskIsShort(r.DB, worst)
		}
	}
	var reserved bool
	r.run.ElapsedMS = time.Since(r.since).Milliseconds()
	err := r.DB.WriteRetry(r.service, func(tx *store.Tx) (err error) {
		if err := r.unlessTaskIsShort(tx, worst); err != nil {
			return err
		}
		if err := r.unlessShort(tx, claim); err != nil {
			return err
		}
		reserved, err = r.Workflow.Reserve(tx, r.run, r.conversation, claim)
		return err
	})
	if err == nil && !reserved {
		return errPaused
	}
	return err
}

// unlessTaskIsShort ends a run whose task cannot afford the next attempt at a model call.
func (r *runner) unlessTaskIsShort(q store.Querier, worst int64) error {
	funds, err := r.Workflow.TaskFunds(q, r.run.Task)
	if err != nil || funds.Covers(worst) {
		return err
	}
	setting := "the task's budget, or lower limits.response_tokens"
	if funds.Default {
		setting = "tasks.budget_usd in countersign.toml and reopen the task. A new task can have its own limit, as with budget=10"
	}
	return limit(setting, "it has %s left of its budget of %s, and a model call can cost %s",
		text.Dollars(max(0, funds.Left)), text.Dollars(funds.Budget), text.Dollars(worst))
}

// unlessShort ends a run that may not wait for the budget or ask for more of it: a trial's,
// or the security agent's.
func (r *runner) unlessShort(q store.Querier, claim budget.Claim) error {
	if !r.isTrial() && !r.agent.IsSecurity() {
		return nil
	}
	short, err := claim.Check(q, r.Settings().Limits(r.run.Agent, time.Now()))
	if err != nil || short == nil || short.Passing {
		return err
	}
	return &ending{state: journal.Limited, cause: fmt.Sprintf("%s of a daily limit of %s is spent, and a model call can cost %s",
		text.Dollars(short.Spent), text.Dollars(short.Cap()), text.Dollars(claim.Nano))}
}

func (r *runner) unlessRemoved(q store.Querier) error {
	why, err := gate.NotEntitled(q, r.agent, r.conversation, r.run.Task)
	if err != nil || why == "" {
		return err
	}
	return &ending{state: journal.Failed, cause: why}
}
