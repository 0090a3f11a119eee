// Package markets gives agents a trading calendar, market data and a register of holdings. It places no orders.
//
// Market data reaches a model as checked numbers, dates and codes, so it marks no conversation. Only a
// company's profile is foreign text. A symbol goes to the operator's provider alone, so the calls are read-only.
//
// Each agent has a shared register, and one for each person's direct chats. After foreign text, a change
// to either needs a person. An entry is never deleted: a removed one stays, with who removed it.
//
// This package is not part of the promised API and may change.
package markets

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"slices"

	"countersign/engine/commands"
	"countersign/engine/instance"
	"countersign/engine/internal/netguard"
	"countersign/engine/internal/toolbox"
	"countersign/engine/module"
	"countersign/engine/module/cmdline"
	"countersign/engine/module/page"
	"countersign/engine/modules/markets/provider"
	"countersign/engine/modules/markets/token"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/taskboard/calendar"
)

const (
	toolset = "markets"
	table   = "market_data"
)

//go:embed migrations
var schema embed.FS

// Config is the [market_data] table.
type Config = provider.Config

// Module is the feature "markets".
type Module struct{}

var _ interface {
	module.Configurable
	module.Migrator
	module.Pricer
	module.Prober
	module.Renamer
	module.ToolProvider
	cmdline.Commander
	commands.Chatter
	page.Pager
} = Module{}

// Name implements [module.Module].
func (Module) Name() string { return "markets" }

// Schema implements [module.Migrator].
func (Module) Schema() store.Schema { return schema }

// NewConfig implements [module.Configurable].
func (Module) NewConfig() (string, any) { return table, &Config{} }

// CheckConfig implements [module.Configurable].
func (Module) CheckConfig(c module.ConfigContext) error {
	return c.File.Blame(table, instance.Table[Config](c.Tables).Validate())
}

// Toolsets implements [module.ToolProvider].
func (Module) Toolsets(h *module.Host, tables instance.Tables) []module.Toolset {
	config := instance.Table[Config](tables)
	data := dataTools(h, config)
	set := module.Toolset{QuietWrites: true, NoRequests: true, Set: tool.Set{
		Name: toolset, Description: "Trading calendar, quotes, price history, indicators, earnings, fundamentals, and a register of holdings",
		Tools: slices.Concat([]tool.Tool{calendarTool(h)}, data, holdingsTools(h)),
	}}
	if !config.IsSet() {
		set.Description = "Trading calendar, and a register of holdings"
		set.Withheld = func(string) []string { return toolbox.ToolNames([]module.Toolset{{Set: tool.Set{Tools: data}}}) }
	}
	return []module.Toolset{set}
}

var errNoProvider = errors.New("no provider of market data is set up; the operator can add [market_data] to countersign.toml")

func clientFor(db *store.DB, tables instance.Tables) provider.Client {
	return provider.Client{Config: instance.Table[Config](tables), Via: instance.Table[netguard.Upstream](tables), DB: db}
}

// HasPrices implements [module.Pricer].
func (Module) HasPrices(tables instance.Tables) bool { return instance.Table[Config](tables).IsSet() }

// ClosingPrice implements [module.Pricer], with the price as it was traded, which no later split changes.
func (Module) ClosingPrice(ctx context.Context, h *module.Host, symbol, day string) (module.Price, error) {
	client := clientFor(h.DB, h.Settings().Tables)
	if !client.IsSet() {
		return module.Price{}, errNoProvider
	}
	symbol, err := token.Symbol(symbol)
	if err != nil {
		return module.Price{}, fmt.Errorf("%w: %w", module.ErrNoPrice, err)
	}
	date, err := calendar.ParseDate(day)
	if err != nil {
		return module.Price{}, fmt.Errorf("%w: %w", module.ErrNoPrice, err)
	}
	bars, currency, err := client.UpTo(ctx, symbol, date)
	if errors.Is(err, provider.ErrNoSuchPrice) {
		return module.Price{}, fmt.Errorf("%w: %w", module.ErrNoPrice, err)
	}
	if err != nil {
		return module.Price{}, err
	}
	last := bars[len(bars)-1]
	return module.Price{Value: last.Close.Decimal(), Day: last.Day, Currency: currency, Source: client.Name(), JumpedOn: provider.JumpIn(bars)}, nil
}
