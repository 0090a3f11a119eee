package search

import (
	"context"
	"errors"
	"fmt"
	"time"

	"countersign/engine/budget"
	"countersign/engine/internal/journal"
	"countersign/engine/model"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/audit"
)

const (
	// modelTimeout is for OpenRouter's search, in which a model answers twice.
	modelTimeout = 90 * time.Second
	// settleTimeout outlasts the call. What is unsettled after it is booked at the next start.
	settleTimeout = 30 * time.Second
)

// A request is one search that has not been made yet.
type request struct {
	provider, query string
	worst           int64
	make            func(context.Context) ([]Hit, model.Usage, error)
}

func prepare(ctx context.Context, c module.Call, config Config, query string) request {
	r := request{provider: config.Provider, query: query, worst: config.Fee()}
	if config.Provider != OpenRouter {
		r.make = func(ctx context.Context) ([]Hit, model.Usage, error) {
			hits, billed, err := config.Find(ctx, query)
			if !billed {
				return hits, model.Usage{CostKnown: true}, err
			}
			return hits, model.Usage{CostNano: config.Fee(), CostKnown: err == nil || config.Fee() == 0}, err
		}
		return r
	}
	server := c.Model(c.Agent)
	rate, asked := budget.GuessedRate, config.Request(query)
	if p, ok := server.(budget.Priced); ok {
		rate = p.RateOf(ctx, config.Model)
	}
	r.worst, asked.Scrub = config.Worst(rate, asked), c.Scrubber.Scrub
	r.make = func(ctx context.Context) ([]Hit, model.Usage, error) {
		ctx, cancel := context.WithTimeout(ctx, modelTimeout)
		defer cancel()
		reply, err := server.Complete(ctx, asked)
		hits := config.Cited(reply)
		switch {
		case err != nil && ctx.Err() != nil:
			err = errors.New("OpenRouter's search did not answer in time; try again later")
		case err == nil && len(hits) == 0:
			// Whether the model searched at all cannot be told from its answer.
			err = errors.New("OpenRouter's search cited no page; try other words, and if that goes on, the operator can set another search.model")
		}
		return hits, reply.Usage, err
	}
	return r
}

// makeWithinBudget reserves, searches and settles. A cost that is unknown is booked as the
// worst case, also after a panic.
func (r request) makeWithinBudget(ctx context.Context, call module.Call) (hits []Hit, err error) {
	var run journal.Run
	var reservation string
	err = call.DB.Write(ctx, func(tx *store.Tx) (err error) {
		if run, err = journal.GetRun(tx, call.Run); err == nil {
			reservation, err = call.Workflow.ReserveFee(tx, run, r.worst)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("no search was made: %w", err)
	}
	var usage model.Usage
	defer func() {
		if !usage.CostKnown {
			usage.CostNano = max(usage.CostNano, r.worst)
		}
		detail := audit.Detail{
			"provider": r.provider, "query": r.query, "results": len(hits), "failed": err != nil, "task": run.Task,
			"prompt_tokens": usage.Prompt, "completion_tokens": usage.Completion, "cost_nano_usd": usage.CostNano, "cost_known": usage.CostKnown,
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
		defer cancel()
		err = errors.Join(err, call.DB.WriteRetry(ctx, func(tx *store.Tx) error {
			return errors.Join(call.Workflow.SettleFee(tx, run, reservation, usage.CostNano, usage.CostKnown),
				audit.Append(tx, audit.Agent(run.Agent, "", run.ID), "search.made", run.ID, detail))
		}))
	}()
	hits, usage, err = r.make(ctx)
	return hits, err
}
