package lineup

import (
	"context"
	"time"

	"countersign/engine/agent"
	"countersign/engine/internal/flow"
	"countersign/engine/internal/spending"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/words"
)

// settleTimeout lets a probe be booked while the service stops. What is unsettled after it is booked at the next start.
const settleTimeout = 5 * time.Second

// A probeMeter holds a probe to the daily limits of the agent that wants the model.
type probeMeter struct {
	ctx      context.Context
	db       *store.DB
	flow     flow.Flow
	agent    string
	rate     spending.Rate
	repeated bool
	// unbooked is what the last attempt cost.
	unbooked int64
}

// probeWithinBudget returns the probe's verdict, and apart from that any failure to book it.
func (l *Lineup) probeWithinBudget(ctx context.Context, c candidate) (verdict, err error) {
	last, _, err := loadRecord(l.db, c.agent)
	if err != nil {
		return nil, err
	}
	m := &probeMeter{
		ctx: ctx, db: l.db, flow: flow.Flow{Outbox: l.outbox, Roster: func() *agent.Roster { return c.roster }},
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
func (l *Lineup) bookInterruptedProbe(ctx context.Context) error {
	if held, err := spending.Holds(l.db, spending.Probe); err != nil || !held {
		return err
	}
	return l.db.Write(ctx, func(tx *store.Tx) error { return flow.BookOrphan(tx, spending.Probe) })
}

// probeRate stores and announces no guess, as the model may never be used.
func probeRate(ctx context.Context, c model.Config) spending.Rate {
	if rate, set := configuredRate(c); set {
		return rate
	}
	if rate, listed := lookUpRate(ctx, model.New(c), c.Name); listed {
		return rate
	}
	return spending.GuessedRate
}

// Admit implements [model.Meter].
func (m *probeMeter) Admit() error {
	if err := m.settle(m.ctx); err != nil {
		return &model.Error{Kind: model.Unavailable, Cause: words.Sentence("its last attempt could not be booked: " + err.Error())}
	}
	err := m.db.Write(m.ctx, func(tx *store.Tx) error {
		return m.flow.ReserveProbe(tx, m.agent, m.rate.Worst(ProbeRequest()), m.repeated)
	})
	if err != nil {
		return &model.Error{
			Kind: model.Unavailable, Cause: words.Sentence(err.Error()),
			Remedy: "It is tried again every " + words.Duration(reprobeEvery) + ", and when daily_usd is raised.",
		}
	}
	return nil
}

// Charge implements [model.Meter].
func (m *probeMeter) Charge(u model.Usage) { m.unbooked += m.rate.Complete(u).CostNano }

func (m *probeMeter) settle(ctx context.Context) error {
	err := m.db.Insist(ctx, func(tx *store.Tx) error { return m.flow.SettleProbe(tx, m.agent, m.unbooked) })
	if err == nil {
		m.unbooked = 0
	}
	return err
}
