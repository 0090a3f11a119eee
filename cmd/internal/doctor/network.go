package doctor

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/cmd/internal/config"
	"countersign/engine/control"
	"countersign/store/health"
)

// networkLimit bounds all requests together. Each has a shorter limit of its own.
const networkLimit = 20 * time.Second

// connections checks who gets cards, and asks every channel and the model server at once.
func (e *exam) connections(ctx context.Context) []health.Result {
	ctx, cancel := context.WithTimeout(ctx, networkLimit)
	defer cancel()
	c := e.Config
	everyone, unread := c.People, error(nil)
	if e.db != nil {
		everyone, unread = people.Preview(e.db, c.People)
	}
	answers := make([][]health.Result, len(c.Channels)+1)
	var requests sync.WaitGroup
	ask := func(i int, table string, check func() []health.Result) {
		if e.hasCredentials(table) {
			requests.Go(func() { answers[i] = check() })
		}
	}
	for i, ch := range c.Channels {
		ask(i, "channels."+ch.Name, func() []health.Result { return e.probe(ctx, ch, everyone) })
	}
	ask(len(c.Channels), "model", func() []health.Result { return e.routerSettings().ServerChecks(ctx) })
	requests.Wait()
	if e.db == nil && !e.absent { // paired accounts are in the database, so the approvers cannot be checked
		return slices.Concat(answers...)
	}
	return append(peopleChecks(c, everyone, unread), slices.Concat(answers...)...)
}

// models reports whether the models answer. With Probe it asks them, and otherwise it goes by their last runs.
func (e *exam) models(ctx context.Context) []health.Result {
	switch {
	case e.Probe && e.Config.Resolved("model"):
		return e.routerSettings().ProbeChecks(ctx, e.Secrets.Scrub)
	case e.db != nil:
		return control.LastRunChecks(e.db, e.Config.Instance.Agents)
	}
	return nil
}

// probe checks a channel through an adapter of its own, which is never run and so receives no event.
func (e *exam) probe(ctx context.Context, ch config.Channel, everyone []people.Person) []health.Result {
	adapter, err := ch.Open(channel.Env{Log: slog.New(slog.DiscardHandler), Stdin: strings.NewReader(""), Stdout: io.Discard})
	if err != nil {
		return []health.Result{health.Failure("channel:"+ch.Name, err.Error(), "Correct [channels."+ch.Name+"], or its credential.")}
	}
	return outbox(e.Config).ProbeChecks(ctx, e.db, ch.Name, adapter, everyone)
}

// hasCredentials reports whether a table's credentials were read, and otherwise lists its server as skipped.
func (e *exam) hasCredentials(table string) bool {
	resolved := e.Config.Resolved(table)
	if !resolved {
		e.skipped = append(e.skipped, "the server of ["+table+"], for want of its credential")
	}
	return resolved
}
