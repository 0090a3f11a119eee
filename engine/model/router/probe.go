package router

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/budget"
	"countersign/engine/instance"
	"countersign/engine/internal/workflow"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

const (
	probeTimeout = 2 * time.Minute
	// probeTokens leaves a reasoning model room to think first.
	probeTokens = 2048
)

// ProbeRequest asks a model for a tool call.
func ProbeRequest() model.Request {
	return model.Request{
		Messages:  []model.Message{{Role: model.RoleUser, Content: "This is a test of tool calling. Call the tool ping now, and say nothing."}},
		Tools:     []model.ToolSpec{{Name: "ping", Description: "Confirm that tool calls work.", Schema: json.RawMessage(`{"type":"object","properties":{}}`)}},
		MaxTokens: probeTokens,
	}
}

// Answered reports whether a reply to [ProbeRequest] has that call.
func Answered(reply model.Reply) bool {
	return slices.ContainsFunc(reply.Message.Calls, func(call model.Call) bool { return call.Name == "ping" && call.Malformed == "" })
}

// Probe makes one small real request, which is billed. It is for the set-up, before there is a budget. It returns
// nil if the model answers, calls a tool, and has a price or is declared free. Scrub is as in [model.Request].
func Probe(ctx context.Context, c model.Config, scrub func(string) string) error {
	request := ProbeRequest()
	request.Scrub = scrub
	return probe(ctx, c, request)
}

func probe(ctx context.Context, c model.Config, request model.Request) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	client := model.New(c)
	reply, err := client.Complete(ctx, request)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return &model.Error{Kind: model.Unavailable, Cause: "It did not answer within " + text.Duration(probeTimeout) + ".", Remedy: "Check the server."}
	case err != nil:
		return err
	case !Answered(reply):
		return &model.Error{Kind: model.Rejected, Cause: "It answered, but made no tool call.", Remedy: "Choose a model that can call tools."}
	case reply.Usage.CostKnown:
		return nil
	}
	info, err := client.Describe(ctx, c.Name)
	if unavailable(err) {
		return err
	}
	if err != nil || info.Price == nil {
		return ErrUnpriced
	}
	return nil
}

// ErrUnpriced is the failure of a model that has passed all of a probe but its price.
var ErrUnpriced error = &model.Error{Kind: model.Rejected, Cause: "Its price is unknown.", Remedy: "Set free = true or a price table under [model]."}

func unavailable(err error) bool {
	failure, ok := errors.AsType[*model.Error](err)
	return ok && failure.Kind == model.Unavailable
}

// Run probes the models that wait to take over, until ctx ends.
func (r *Router) Run(ctx context.Context) {
	r.db.Work(ctx, Topic, func(ctx context.Context) (time.Time, error) {
		if err := r.chargeInterruptedProbe(ctx); err != nil {
			return time.Time{}, err
		}
		for {
			candidate, due, next := r.nextCandidate()
			if !due {
				return next, nil
			}
			verdict, err := r.probeWithinBudget(ctx, candidate)
			if err := cmp.Or(ctx.Err(), err); err != nil {
				return next, err
			}
			if err := r.settle(ctx, candidate.config, verdict); err != nil {
				return next, err
			}
		}
	})
}

// A candidate is a model that waits for its probe, which is charged to the first agent that wants it.
type candidate struct {
	config   model.Config
	agent    string
	settings *instance.Settings
}

func (r *Router) nextCandidate() (c candidate, due bool, next time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range r.wanted.Agents {
		at := r.waiting[a.ID]
		if !at.IsZero() && !at.After(time.Now()) {
			return candidate{config: r.wanted.of(a), agent: a.ID, settings: r.wanted.Settings}, true, next
		}
		next = store.Earliest(next, at)
	}
	return c, false, next
}

// settle applies one probe to every agent that still wants exactly that model.
func (r *Router) settle(ctx context.Context, candidate model.Config, verdict error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	agents := slices.DeleteFunc(slices.Clone(r.wanted.Agents), func(a *agent.Agent) bool {
		return r.waiting[a.ID].IsZero() || !reflect.DeepEqual(r.wanted.of(a), candidate)
	})
	err := r.db.Write(ctx, func(tx *store.Tx) error {
		var lines []channel.Block
		for _, a := range agents {
			line, err := r.record(tx, a, verdict)
			if err != nil {
				return err
			}
			if line != "" {
				lines = append(lines, relay.Line(line))
			}
		}
		if len(lines) == 0 {
			return nil
		}
		if verdict != nil {
			lines = append(lines, relay.Line("The probe failed: ", verdict))
		}
		return r.outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Text{relay.Lines(lines...)}})
	})
	if err != nil {
		return err
	}
	for _, a := range agents {
		delete(r.waiting, a.ID)
		if verdict == nil {
			r.routes[a.ID] = r.newRoute(a, candidate)
		} else if unavailable(verdict) {
			r.waiting[a.ID] = time.Now().Add(reprobeEvery)
		}
	}
	return nil
}

// record stores a probe's verdict for one agent, and returns what people have not been told yet.
func (r *Router) record(tx *store.Tx, a *agent.Agent, verdict error) (string, error) {
	old, _, err := loadRecord(tx, a.ID)
	if err != nil {
		return "", err
	}
	wanted, by := r.wanted.of(a), audit.System("model-probe")
	detail := audit.Detail{"from": old.config.Name, "to": wanted.Name}
	if verdict == nil {
		if err := r.wanted.save(tx, a); err != nil {
			return "", err
		}
		return "✅ " + a.ID + " now uses the model " + wanted.Name + ", which passed its probe.",
			audit.Append(tx, by, "model.changed", a.ID, detail)
	}
	detail["cause"] = verdict.Error()
	err = tx.Exec(`UPDATE agent_models SET refused = ?, cause = ? WHERE agent = ?`, identity(wanted), tx.Scrub(verdict.Error()), a.ID)
	if err != nil {
		return "", err
	}
	if old.refused == identity(wanted) { // people have been told already
		return "", nil
	}
	slog.Error("a model failed its probe, and the old one stays", "agent", a.ID, "model", wanted.Name, "error", verdict)
	return "⚠️ " + a.ID + " keeps the model " + old.config.Name + ", as " + wanted.Name + " cannot take over.",
		audit.Append(tx, by, "model.refused", a.ID, detail)
}

// settleTimeout lets a probe's cost be recorded while the service stops. If that fails, the next start records it.
const settleTimeout = 5 * time.Second

// A probeMeter holds a probe to the daily limits of the agent that wants the model.
type probeMeter struct {
	ctx      context.Context
	db       *store.DB
	workflow workflow.Workflow
	agent    string
	rate     budget.Rate
	repeated bool
	// unsettled is the cost that is not in the ledger yet.
	unsettled int64
}

// probeWithinBudget returns the probe's verdict, and apart from that any failure to record its cost.
func (r *Router) probeWithinBudget(ctx context.Context, c candidate) (verdict, err error) {
	last, _, err := loadRecord(r.db, c.agent)
	if err != nil {
		return nil, err
	}
	m := &probeMeter{
		ctx: ctx, db: r.db, workflow: workflow.Workflow{Outbox: r.outbox, Settings: func() *instance.Settings { return c.settings }},
		agent: c.agent, rate: probeRate(ctx, c.config), repeated: last.refused == identity(c.config),
	}
	request := ProbeRequest()
	request.Scrub, request.Meter = r.db.Secrets.Scrub, m
	verdict = probe(ctx, c.config, request)
	settling, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer cancel()
	return verdict, m.settle(settling)
}

// chargeInterruptedProbe charges the worst case for a probe that a crash cut off. No probe may be under way.
func (r *Router) chargeInterruptedProbe(ctx context.Context) error {
	if held, err := budget.HasReservation(r.db, budget.Probe); err != nil || !held {
		return err
	}
	return r.db.Write(ctx, func(tx *store.Tx) error { return workflow.ChargeOrphan(tx, budget.Probe) })
}

// probeRate returns the model's price. It neither stores nor announces a guess, as the model may never be used.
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
		return m.workflow.ReserveProbe(tx, m.agent, m.rate.Worst(ProbeRequest()), m.repeated)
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
func (m *probeMeter) Charge(u model.Usage) { m.unsettled += m.rate.Complete(u).CostNano }

func (m *probeMeter) settle(ctx context.Context) error {
	err := m.db.WriteRetry(ctx, func(tx *store.Tx) error { return m.workflow.SettleProbe(tx, m.agent, m.unsettled) })
	if err == nil {
		m.unsettled = 0
	}
	return err
}
