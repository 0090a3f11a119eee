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
	router     *Router
	agent      string
	config     model.Config
	client     *model.Client
	fallbacks  []string
	summariser string
	vision     *imageSupport
	lastNotice atomic.Int64
}

func (r *Router) newRoute(a *agent.Agent, c model.Config) *route {
	rt := &route{router: r, agent: a.ID, config: c, fallbacks: a.FallbackModels, summariser: a.SummaryModel}
	if old := r.routes[a.ID]; old != nil && reflect.DeepEqual(old.config, c) {
		rt.client, rt.vision = old.client, old.vision
		rt.lastNotice.Store(old.lastNotice.Load())
	} else {
		rt.client, rt.vision = model.New(c), &imageSupport{listed: map[string]listing{}, refused: map[refusal]bool{}}
	}
	return rt
}

// Complete implements [model.Completer]. The reply's usage covers every model that was tried.
func (rt *route) Complete(ctx context.Context, r model.Request) (model.Reply, error) {
	reply, first := rt.ask(ctx, r)
	// A caller that names another model has its own fallback. A search's fee is reserved only once.
	if r.Model != "" || r.Search > 0 {
		return reply, first
	}
	err := first
	for _, r.Model = range rt.fallbacks {
		var failure *model.Error
		// Another model would not fix the key, the balance or the length of the request.
		if !errors.As(err, &failure) || slices.Contains([]model.ErrorKind{model.Auth, model.Payment, model.Overflow}, failure.Kind) {
			return reply, err
		}
		billed := reply.Usage
		reply, err = rt.ask(ctx, r)
		reply.Usage = sum(billed, reply.Usage)
		if err == nil {
			rt.reportFallback(ctx, r.Model, first)
		}
	}
	if err != nil && len(rt.fallbacks) > 0 && ctx.Err() == nil {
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

func (rt *route) reportFallback(ctx context.Context, fallback string, cause error) {
	last, now := rt.lastNotice.Load(), time.Now().UnixMilli()
	notify := now-last >= fallbackNoticeEvery.Milliseconds() && rt.lastNotice.CompareAndSwap(last, now)
	err := rt.router.db.Write(ctx, func(tx *store.Tx) error {
		err := audit.Append(tx, audit.System("lineup"), "model.fallback", rt.agent, audit.Detail{"from": rt.config.Name, "to": fallback, "cause": cause.Error()})
		if err != nil || !notify {
			return err
		}
		text := fmt.Sprintf("⚠️ %s is using its fallback model %s, as %s failed: %v", rt.agent, fallback, rt.config.Name, cause)
		return rt.router.outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Plain(text)})
	})
	if err != nil && ctx.Err() == nil {
		slog.Error("the use of a fallback model could not be recorded", "agent", rt.agent, "error", err)
	}
}
