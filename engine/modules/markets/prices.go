package markets

import (
	"context"
	"slices"
	"strings"

	"countersign/engine/modules/markets/provider"
	"countersign/store"
)

// A price is the quote at which a holding is valued. Its time is zero if there is none.
type price struct {
	quote
	// lack says why there is no quote, or no newer one.
	lack string
}

// A quoter gives a price for each of the symbols.
type quoter func(symbols []string) map[string]price

// lastKnown is the quoter that makes no request.
func lastKnown(q store.Querier, c Config) quoter {
	return func(symbols []string) map[string]price {
		prices := map[string]price{}
		for _, symbol := range symbols {
			prices[symbol] = lastPrice(q, c, symbol)
		}
		return prices
	}
}

func lastPrice(q store.Querier, c Config, symbol string) price {
	if !c.IsSet() {
		return price{lack: "no provider of market data is set up"}
	}
	switch last, err := c.LastQuote(q, symbol); {
	case err != nil:
		return price{lack: err.Error()}
	case last.At.IsZero():
		return price{lack: "no quote has been fetched lately"}
	default:
		return price{quote: last}
	}
}

// current is the quoter that asks the provider, until ctx ends. Where that fails, the last known price stands.
// It renews the oldest first, so that all get their turn when the quota is too small for one call.
func current(ctx context.Context, c provider.Client) quoter {
	return func(symbols []string) map[string]price {
		prices := lastKnown(c.DB, c.Config)(symbols)
		byAge := func(a, b string) int { return prices[a].At.Compare(prices[b].At) }
		for _, symbol := range slices.SortedStableFunc(slices.Values(symbols), byAge) {
			if fetched, err := c.Quote(ctx, symbol); err != nil {
				prices[symbol] = price{prices[symbol].quote, strings.TrimSuffix(err.Error(), ".")}
			} else {
				prices[symbol] = price{quote: fetched}
			}
		}
		return prices
	}
}
