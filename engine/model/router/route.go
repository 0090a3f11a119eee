package router

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/audit"
)

// fallbackNoticeEvery keeps an outage from becoming a flood of notices.
const fallbackNoticeEvery = time.Hour

// A route is one agent's model, and those to fall back on at the same server.
type route struct {
	lineup     *Router
	agent      string
	config     model.Config
	client     *model.Client
	fallbacks  []string
	summariser string
	sight      *imageSupport
	lastTold   atomic.Int64
}

func (l *Router) newRoute(a *agent.Agent, c model.Config) *route {
	s := &route{lineup: l, agent: a.ID, config: c, fallbacks: a.FallbackModels, summariser: a.SummaryModel}
	if old := l.seats[a.ID]; old != nil && reflect.DeepEqual(old.config, c) {
		s.client, s.sight = old.client, old.sight
		s.lastTold.Store(old.lastTold.Load())
	} else {
		s.client, s.sight = model.New(c), &imageSupport{listed: map[string]listing{}, refused: map[refusal]bool{}}
	}
	return s
}

// Complete implements [model.Completer]. The reply's usage covers every model that was tried.
func (s *route) Complete(ctx context.Context, r model.Request) (model.Reply, error) {
	reply, first := s.ask(ctx, r)
	// Whoever names another model has a fallback of their own, and a search has its fee reserved only once.
	if r.Model != "" || r.Search > 0 {
		return reply, first
	}
	err := first
	for _, r.Model = range s.fallbacks {
		var failure *model.Error
		// Another model mends neither the key, nor the balance, nor the length of the request.
		if !errors.As(err, &failure) || slices.Contains([]model.ErrorKind{model.Auth, model.Payment, model.Overflow}, failure.Kind) {
			return reply, err
		}
		billed := reply.Usage
		reply, err = s.ask(ctx, r)
		reply.Usage = sum(billed, reply.Usage)
		if err == nil {
			s.tell(ctx, r.Model, first)
		}
	}
	if err != nil && len(s.fallbacks) > 0 && ctx.Err() == nil {
		err = fmt.Errorf("%v Its fallbacks failed too: %w", first, err) //nolint:errorlint // the last failure's kind decides what happens next
	}
	return reply, err
}

func sum(a, b model.Usage) model.Usage {
	nothing := func(u model.Usage) bool { return u.Prompt+u.Completion == 0 && u.CostNano == 0 }
	if nothing(a) {
		return b
	}
	return model.Usage{
		Prompt: a.Prompt + b.Prompt, Completion: a.Completion + b.Completion, Cached: a.Cached + b.Cached, CostNano: a.CostNano + b.CostNano,
		CostKnown: a.CostKnown && (b.CostKnown || nothing(b)), Estimated: a.Estimated || b.Estimated,
	}
}

func (s *route) tell(ctx context.Context, fallback string, cause error) {
	last, now := s.lastTold.Load(), time.Now().UnixMilli()
	news := now-last >= fallbackNoticeEvery.Milliseconds() && s.lastTold.CompareAndSwap(last, now)
	err := s.lineup.db.Write(ctx, func(tx *store.Tx) error {
		err := audit.Append(tx, audit.System("lineup"), "model.fallback", s.agent, audit.Detail{"from": s.config.Name, "to": fallback, "cause": cause.Error()})
		if err != nil || !news {
			return err
		}
		text := fmt.Sprintf("⚠️ %s is using its fallback model %s, as %s failed: %v", s.agent, fallback, s.config.Name, cause)
		return s.lineup.outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Plain(text)})
	})
	if err != nil && ctx.Err() == nil {
		slog.Error("the use of a fallback model could not be recorded", "agent", s.agent, "error", err)
	}
}
