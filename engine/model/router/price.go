package router

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/budget"
	"countersign/engine/model"
	"countersign/store"
)

const (
	priceLifetime = 6 * time.Hour
	// guessLifetime is how soon the catalogue is asked again about a price that it did not give.
	guessLifetime    = 10 * time.Minute
	catalogueTimeout = 10 * time.Second
)

// The engine finds a price by a type assertion, and would treat a route without one as free.
var _ budget.Priced = (*route)(nil)

// Rate returns the highest price among the route's model, its fallbacks and its summariser.
func (rt *route) Rate(ctx context.Context) budget.Rate {
	return rt.RateOf(ctx, append([]string{"", rt.summariser}, rt.fallbacks...)...)
}

// RateOf returns the highest price among models at the route's server. An empty name means the route's own model.
func (rt *route) RateOf(ctx context.Context, names ...string) (highest budget.Rate) {
	if rate, set := configuredRate(rt.config); set {
		return rate
	}
	for _, name := range names {
		name = cmp.Or(name, rt.config.Name)
		rate, err := rt.listedRate(ctx, name)
		if err != nil && ctx.Err() == nil {
			slog.Error("a model's price could not be stored", "model", name, "error", err)
		}
		highest = budget.Rate{
			Input: max(highest.Input, rate.Input), Output: max(highest.Output, rate.Output),
			PerImage: max(highest.PerImage, rate.PerImage), PerRequest: max(highest.PerRequest, rate.PerRequest),
			Guessed: highest.Guessed || rate.Guessed,
		}
	}
	return highest
}

// configuredRate returns the price that the settings give, if they give one.
func configuredRate(c model.Config) (rate budget.Rate, set bool) {
	if c.Price != nil {
		return budget.Rate{Input: c.Price.Input, Output: c.Price.Output}, true
	}
	return rate, c.Free
}

// lookUpRate asks the server's catalogue for a model's price.
func lookUpRate(ctx context.Context, client *model.Client, name string) (rate budget.Rate, listed bool) {
	ctx, cancel := context.WithTimeout(ctx, catalogueTimeout)
	defer cancel()
	info, err := client.Describe(ctx, name)
	if err != nil || info.MaxPrice == nil {
		return rate, false
	}
	return budget.Listed(info), true
}

type cachedRate struct {
	budget.Rate
	checkedAt time.Time
}

func (c cachedRate) fresh() bool {
	if c.Guessed {
		return time.Since(c.checkedAt) < guessLifetime
	}
	return time.Since(c.checkedAt) < priceLifetime
}

// listedRate returns the cached or catalogue price. If the catalogue cannot be reached it keeps
// the old price, or guesses high if there is none. The rate is usable even with an error.
func (rt *route) listedRate(ctx context.Context, name string) (budget.Rate, error) {
	key := name + " at " + server(rt.config)
	load := func() (cachedRate, bool, error) {
		return store.Maybe(rt.router.db, func(c *cachedRate) []any {
			return []any{&c.Input, &c.Output, &c.PerImage, &c.PerRequest, &c.Guessed, &c.checkedAt}
		}, `SELECT input, output, per_image, per_request, guessed, checked_at FROM model_prices WHERE model = ?`, key)
	}
	cached, known, err := load()
	if err == nil && !cached.fresh() {
		rt.router.pricing.Lock()
		defer rt.router.pricing.Unlock()
		cached, known, err = load()
	}
	if !known {
		cached.Rate = budget.GuessedRate
	}
	if err != nil || cached.fresh() {
		return cached.Rate, err
	}
	rate, listed := lookUpRate(ctx, rt.client, name)
	if !listed {
		rate = cached.Rate
	}
	return rate, rt.router.db.Write(ctx, func(tx *store.Tx) error {
		err := tx.Exec(`INSERT OR REPLACE INTO model_prices (model, input, output, per_image, per_request, guessed, checked_at)
			VALUES (?, ?, ?, ?, ?, ?, ?)`, tx.Scrub(key), rate.Input, rate.Output, rate.PerImage, rate.PerRequest, rate.Guessed, tx.Now)
		if err != nil || known || !rate.Guessed {
			return err
		}
		text := fmt.Sprintf("⚠️ The price of the model %s is unknown, so the budget counts it at $%g and $%g per million tokens in and out, "+
			"unless the server reports a cost. Set free = true or a price table under [model].", name, rate.Input, rate.Output)
		return rt.router.outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Plain(text)})
	})
}
