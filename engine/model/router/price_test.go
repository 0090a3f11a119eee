package router

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"countersign/engine/budget"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/storetest"
)

func (w *world) rate() budget.Rate { return w.Model("ops").(*route).Rate(w.t.Context()) }

func (w *world) listPrice(perToken string) {
	w.gateway.SetCatalogue(`{"data":[{"id":"old","pricing":{"prompt":"` + perToken + `","completion":"` + perToken + `"}}]}`)
}

func (w *world) agePrices(by time.Duration) {
	storetest.Write(w.t, w.db, func(tx *store.Tx) error { return tx.Exec(`UPDATE model_prices SET checked_at = ?`, tx.Now.Add(-by)) })
}

func TestAPriceIsCachedAndOutlastsTheCatalogue(t *testing.T) {
	w := newWorld(t)
	w.listPrice("0.000002")
	assert.InDelta(t, 2, w.rate().Output, 1e-9)
	w.listPrice("0.000004")
	w.restart()
	w.want(w.named("old"), "secret:key")
	assert.InDelta(t, 2, w.rate().Output, 1e-9)
	w.agePrices(priceLifetime)
	assert.InDelta(t, 4, w.rate().Output, 1e-9)
	w.gateway.SetCatalogue("<html>down</html>")
	w.agePrices(priceLifetime)
	assert.InDelta(t, 4, w.rate().Output, 1e-9)
	assert.Empty(t, w.notices())
}

func TestAnUnknownPriceIsGuessedHighAndToldOnce(t *testing.T) {
	w := newWorld(t)
	for _, catalogue := range []string{"down", `{"data":[]}`, `{"data":[{"id":"old"}]}`, `{"data":[{"id":"old","pricing":{"prompt":"-1","completion":"-1"}}]}`} {
		w.gateway.SetCatalogue(catalogue)
		assert.Equal(t, budget.GuessedRate, w.rate(), catalogue)
		w.agePrices(guessLifetime)
	}
	assert.Len(t, w.notices(), 1)
	w.listPrice("0.000002")
	assert.False(t, w.rate().Guessed)
}

func TestTheWorstCaseCoversAllThatTheCatalogueChargesFor(t *testing.T) {
	request := model.Request{Messages: []model.Message{{Content: strings.Repeat("x", 2000)}}, MaxTokens: 1000}
	for charge, dollars := range map[string]float64{
		`"request":"0.25"`:                              0.25,
		`"internal_reasoning":"0.0003"`:                 0.3,
		`"input_cache_write":"0.0001"`:                  0.1,
		`"overrides":[{"internal_reasoning":"0.0002"}]`: 0.2,
	} {
		w := newWorld(t)
		w.gateway.SetCatalogue(`{"data":[{"id":"old","pricing":{"prompt":"0","completion":"0",` + charge + `}}]}`)
		assert.Equal(t, budget.Nano(dollars), w.rate().Worst(request), charge)
		assert.Equal(t, budget.Nano(dollars), w.rate().Worst(request), "%s, as stored", charge)
	}
}
