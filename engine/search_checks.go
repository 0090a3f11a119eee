package engine

import (
	"context"

	"countersign/engine/internal/searcher"
	"countersign/engine/search"
	"countersign/store/checkup"
)

// SearchChecks asks the search provider, if that costs nothing.
func SearchChecks(ctx context.Context, c search.Config) []checkup.Finding {
	return searcher.Searcher(c).Checks(ctx)
}
