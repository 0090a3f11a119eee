package results_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/shopspring/decimal"

	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/module"
	"countersign/engine/modules/results"
	"countersign/engine/modules/tasks"
	"countersign/engine/modules/web"
)

// inWorld runs a test in which every agent has the toolset. Fake time starts on Saturday, 1 January 2000.
func inWorld(t *testing.T, test func(*testing.T, *World, *prices)) {
	market := &prices{closes: map[string]module.Price{}}
	InWorld(t, module.Set{tasks.Module{}, market, results.Module{}}, func(t *testing.T, w *World) {
		giveToolset(w)
		test(t, w, market)
	})
}

func inWebWorld(t *testing.T, test func(*testing.T, *WebWorld)) {
	InWebWorld(t, module.Set{web.Module{}, tasks.Module{}, results.Module{}}, func(t *testing.T, w *WebWorld) {
		giveToolset(w.World)
		test(t, w)
	})
}

func giveToolset(w *World) {
	w.ChangeSettings(func(s *instance.Settings) {
		for _, a := range s.Agents {
			a.Tools = append(a.Tools, "results")
		}
	})
	w.Crash(0) // the worker starts only where an agent has the toolset
}

// prices is a module that knows the closes which a test has given it.
type prices struct {
	mu     sync.Mutex
	closes map[string]module.Price
	asked  int
}

func (*prices) Name() string                   { return "prices" }
func (*prices) HasPrices(instance.Tables) bool { return true }

func (p *prices) ClosingPrice(_ context.Context, _ *module.Host, symbol, _ string) (module.Price, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.asked++
	price, known := p.closes[symbol]
	switch {
	case symbol == "NONE":
		return price, fmt.Errorf("the symbol is unknown, so %w", module.ErrNoPrice)
	case !known:
		return price, fmt.Errorf("the provider is down")
	}
	return price, nil
}

func (p *prices) set(symbol, day, value string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closes[symbol] = module.Price{Value: decimal.RequireFromString(value), Day: day, Currency: "USD", Source: "the test's market"}
}

func (p *prices) timesAsked() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.asked
}
