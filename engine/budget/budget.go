// Package budget caps what model calls cost, and keeps the ledger of what they did cost.
// Amounts are in billionths of a dollar.
//
// The worst case of each attempt at a call is reserved in a transaction before the attempt is made, so
// parallel runs cannot overshoot together. It is then settled at what the call really cost.
//
// This package is not part of the promised API and may change.
package budget

import (
	"embed"
	"math"
	"time"

	"countersign/channel"
	"countersign/store"
)

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

// A Day is a date in the instance's time zone, as 2027-01-05.
type Day string

// DayOf returns the day of a time.
func DayOf(t time.Time, zone *time.Location) Day { return Day(t.In(zone).Format(time.DateOnly)) }

// A Spend is what one agent cost on one day.
type Spend struct {
	Day   Day    `json:"day"`
	Agent string `json:"agent"`
	Nano  int64  `json:"nano_usd"`
}

// Since returns the ledger from a day on, by day and agent.
func Since(q store.Querier, first Day) ([]Spend, error) {
	return store.All(q, func(s *Spend) []any { return []any{&s.Day, &s.Agent, &s.Nano} }, `SELECT day, agent, nano FROM spend WHERE day >= ? ORDER BY day, agent`, first)
}

// SpentOn returns what an agent, or with "" all agents, cost on a day.
func SpentOn(q store.Querier, day Day, agent string) (int64, error) {
	return store.Value[int64](q, `SELECT coalesce(sum(nano), 0) FROM spend WHERE day = ? AND ? IN ('', agent)`, day, agent)
}

const maxDailyUSD = 1e6

// Config is the [budget] table.
type Config struct {
	DailyUSD float64 `toml:"daily_usd"`
}

// DefaultConfig returns the defaults.
func DefaultConfig() Config { return Config{DailyUSD: 5} }

// Check refuses an impossible limit with a [*channel.SettingError].
func (c Config) Check() error {
	if math.IsNaN(c.DailyUSD) || c.DailyUSD < 1e-6 || c.DailyUSD > maxDailyUSD {
		return &channel.SettingError{Key: "daily_usd", Reason: "must be dollars above zero, and at most 1000000; to stop all work, use pause"}
	}
	return nil
}

// DeleteDays deletes the ledger's oldest days before a time, up to limit, and counts them.
func DeleteDays(tx *store.Tx, before time.Time, limit int) (int, error) {
	days, err := store.Values[string](tx, `SELECT day FROM spend WHERE day < ?1 UNION SELECT day FROM budget_days WHERE day < ?1 ORDER BY day LIMIT ?2`,
		before.Format(time.DateOnly), limit)
	if err != nil || len(days) == 0 {
		return 0, err
	}
	last := days[len(days)-1]
	if err := tx.Exec(`DELETE FROM spend WHERE day <= ?`, last); err != nil {
		return 0, err
	}
	return len(days), tx.Exec(`DELETE FROM budget_days WHERE day <= ?`, last)
}
