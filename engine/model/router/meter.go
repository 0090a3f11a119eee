package router

import (
	"context"
	"time"

	"countersign/engine/agent"
	"countersign/engine/budget"
	"countersign/engine/internal/workflow"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/text"
)

// settleTimeout lets a probe be booked while the service stops. What is unsettled after it is booked at the next start.
const settleTimeout = 5 * time.Second

// A probeMeter holds a probe to the daily limits of the agent that wants the model.
type probeMeter struct {
	ctx      context.Context
	db       *store.DB
	flow     workflow.Workflow
	agent    string
	rate     budget.Rate
	repeated bool
	// unbooked is what the last attempt cost.
	unbooked int64
}

// probeWithinBudget returns the probe's verdict, and apart from that any failure to book it.
func (l *Router) probeWithinBudget(ctx context.Context, c candidate) (verdict, err error) {
	last, _, err := loadRecord(l.db, c.agent)
	if err != nil {
		return nil, err
	}
	m := &probeMeter{
		ctx: ctx, db: l.db, flow: workflow.Workflow{Outbox: l.outbox, Agents: func() *agent.Registry { return c.registry }},
		agent: c.agent, rate: probeRate(ctx, c.config), repeated: last.refused == identity(c.config),
	}
	request := ProbeRequest()
	request.Scrub, request.Meter = l.db.Secrets.Scrub, m
	verdict = probe(ctx, c.config, request)
	settling, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer cancel()
	return verdict, m.settle(settling)
}

// bookInterruptedProbe books a probe that a crash cut off at its worst case. No probe may be under way.
func (l *Router) bookInterruptedProbe(ctx context.Context) error {
	if held, err := budget.HasReservation(l.db, budget.Probe); err != nil || !held {
		return err
	}
	return l.db.Write(ctx, func(tx *store.Tx) error { return workflow.BookOrphan(tx, budget.Probe) })
}

// probeRate stores and announces no guess, as the model may never be used.
func probeRate(ctx context.Context, c model.Config) budget.Rate {
	if rate, set := configuredRate(c); set {
		return rate
	}
	if rate, listed := lookUpRate(ctx, model.New(c), c.Name); listed {
		return rate
	}
	return budget.GuessedRate
}

// Admit implements [model.Meter].
func (m *probeMeter) Admit() error {
	if err := m.settle(m.ctx); err != nil {
		return &model.Error{Kind: model.Unavailable, Cause: text.Sentence("its last attempt could not be booked: " + err.Error())}
	}
	err := m.db.Write(m.ctx, func(tx *store.Tx) error {
		return m.flow.ReserveProbe(tx, m.agent, m.rate.Worst(ProbeRequest()), m.repeated)
	})
	if err != nil {
		return &model.Error{
			Kind: model.Unavailable, Cause: text.Sentence(err.Error()),
			Remedy: "It is tried again every " + text.Duration(reprobeEvery) + ", and when daily_usd is raised.",
		}
	}
	return nil
}

// Charge implements [model.Meter].
func (m *probeMeter) Charge(u model.Usage) { m.unbooked += m.rate.Complete(u).CostNano }

func (m *probeMeter) settle(ctx context.Context) error {
	err := m.db.WriteRetry(ctx, func(tx *store.Tx) error { return m.flow.SettleProbe(tx, m.agent, m.unbooked) })
	if err == nil {
		m.unbooked = 0
	}
	return err
}
