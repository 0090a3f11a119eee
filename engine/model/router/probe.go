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
	var failure *model.Error
	return errors.As(err, &failure) && failure.Kind == model.Unavailable
}

// Run probes the models that wait to take over, until ctx ends.
func (l *Router) Run(ctx context.Context) {
	l.db.Work(ctx, topic, func(ctx context.Context) (time.Time, error) {
		if err := l.bookInterruptedProbe(ctx); err != nil {
			return time.Time{}, err
		}
		for {
			candidate, due, next := l.nextCandidate()
			if !due {
				return next, nil
			}
			verdict, err := l.probeWithinBudget(ctx, candidate)
			if err := cmp.Or(ctx.Err(), err); err != nil {
				return next, err
			}
			if err := l.settle(ctx, candidate.config, verdict); err != nil {
				return next, err
			}
		}
	})
}

// A candidate is a model that waits for its probe, which is booked to the first agent that wants it.
type candidate struct {
	config   model.Config
	agent    string
	registry *agent.Registry
}

func (l *Router) nextCandidate() (c candidate, due bool, next time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.wanted.Agents {
		at := l.waiting[a.ID]
		if !at.IsZero() && !at.After(time.Now()) {
			return candidate{config: l.wanted.of(a), agent: a.ID, registry: l.wanted.Registry}, true, next
		}
		next = store.Earliest(next, at)
	}
	return c, false, next
}

// settle applies one probe to every agent that still wants exactly that model.
func (l *Router) settle(ctx context.Context, candidate model.Config, verdict error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	agents := slices.DeleteFunc(slices.Clone(l.wanted.Agents), func(a *agent.Agent) bool {
		return l.waiting[a.ID].IsZero() || !reflect.DeepEqual(l.wanted.of(a), candidate)
	})
	err := l.db.Write(ctx, func(tx *store.Tx) error {
		var lines []channel.Block
		for _, a := range agents {
			line, err := l.record(tx, a, verdict)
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
		return l.outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Text{relay.Lines(lines...)}})
	})
	if err != nil {
		return err
	}
	for _, a := range agents {
		delete(l.waiting, a.ID)
		if verdict == nil {
			l.seats[a.ID] = l.newRoute(a, candidate)
		} else if unavailable(verdict) {
			l.waiting[a.ID] = time.Now().Add(reprobeEvery)
		}
	}
	return nil
}

// record stores a probe's verdict for one agent, and returns what people have not been told yet.
func (l *Router) record(tx *store.Tx, a *agent.Agent, verdict error) (string, error) {
	old, _, err := loadRecord(tx, a.ID)
	if err != nil {
		return "", err
	}
	wanted, by := l.wanted.of(a), audit.System("model-probe")
	detail := audit.Detail{"from": old.config.Name, "to": wanted.Name}
	if verdict == nil {
		return "✅ " + a.ID + " now uses the model " + wanted.Name + ", which passed its probe.",
			errors.Join(l.wanted.save(tx, a), audit.Append(tx, by, "model.changed", a.ID, detail))
	}
	detail["cause"] = verdict.Error()
	err = tx.Exec(`UPDATE agent_models SET refused = ?, cause = ? WHERE agent = ?`, identity(wanted), tx.Scrub(verdict.Error()), a.ID)
	if old.refused == identity(wanted) {
		return "", err
	}
	slog.Error("a model failed its probe, and the old one stays", "agent", a.ID, "model", wanted.Name, "error", verdict)
	return "⚠️ " + a.ID + " keeps the model " + old.config.Name + ", as " + wanted.Name + " cannot take over.",
		errors.Join(err, audit.Append(tx, by, "model.refused", a.ID, detail))
}
