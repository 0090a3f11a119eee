package module

import (
	"context"
	"errors"

	"github.com/shopspring/decimal"

	"countersign/engine/instance"
)

// A Pricer knows the closing prices of a market, by which claims are resolved. Only the first such module is used.
type Pricer interface {
	// HasPrices reports whether the settings name a source of prices.
	HasPrices(instance.Tables) bool
	// ClosingPrice returns a symbol's close on a day, given as 2006-01-02, or the last one before it if there was no trading.
	// An error is fit for people, and is worth a later try unless it wraps [ErrNoPrice].
	ClosingPrice(ctx context.Context, h *Host, symbol, day string) (Price, error)
}

// A Price is the final close of one trading day.
type Price struct {
	Value decimal.Decimal
	// Day is given as 2006-01-02. Currency is empty if the source does not say.
	Day, Currency string
	// Source names the provider.
	Source string
	// JumpedOn is the last day, up to Day, on which the price moved as it does in a split. It is empty if none is known.
	JumpedOn string
}

// ErrNoPrice marks a price that no later try will bring, such as that of an unknown symbol.
var ErrNoPrice = errors.New("there is no such price")
