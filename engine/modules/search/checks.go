package search

import (
	"context"
	"errors"
	"time"

	"countersign/store/health"
)

const (
	check        = "search"
	checkTimeout = 8 * time.Second
)

// Checks asks the provider, if that costs nothing.
func (c Config) Checks(ctx context.Context) []health.Result {
	switch c.Provider {
	case SearXNG:
		return []health.Result{c.checkSearXNG(ctx)}
	case Brave:
		return []health.Result{health.Good(check, "Brave is set up. Its key was not tried, as a search is billed.")}
	case OpenRouter:
		return []health.Result{health.Good(check, "OpenRouter searches with the key under [model]. That was not tried, as a search is billed.")}
	}
	return nil
}

// checkSearXNG sends an empty query. SearXNG refuses that only after it has checked the
// format, and asks no engine.
func (c Config) checkSearXNG(ctx context.Context) health.Result {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	_, err := c.searxng(ctx, "")
	if p, failed := errors.AsType[*problem](err); failed && !errors.Is(err, errBadQuery) {
		return health.Failure(check, p.cause, p.remedy)
	}
	return health.Good(check, "SearXNG answers in JSON.")
}
