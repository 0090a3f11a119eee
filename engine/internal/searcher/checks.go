package searcher

import (
	"context"
	"errors"
	"time"

	"countersign/engine/search"
	"countersign/store/checkup"
)

const (
	check        = "search"
	checkTimeout = 8 * time.Second
)

// Checks asks the provider, if that costs nothing.
func (c Searcher) Checks(ctx context.Context) []checkup.Finding {
	switch c.Provider {
	case search.SearXNG:
		return []checkup.Finding{c.checkSearXNG(ctx)}
	case search.Brave:
		return []checkup.Finding{checkup.Good(check, "Brave is set up. Its key was not tried, as a search is billed.")}
	case search.OpenRouter:
		return []checkup.Finding{checkup.Good(check, "OpenRouter searches with the key under [model]. That was not tried, as a search is billed.")}
	}
	return nil
}

// checkSearXNG sends an empty query. SearXNG refuses that only after it has checked the
// format, and asks no engine.
func (c Searcher) checkSearXNG(ctx context.Context) checkup.Finding {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	_, err := c.searxng(ctx, "")
	if p, failed := errors.AsType[*problem](err); failed && !errors.Is(err, errBadQuery) {
		return checkup.Failure(check, p.cause, p.remedy)
	}
	return checkup.Good(check, "SearXNG answers in JSON.")
}
