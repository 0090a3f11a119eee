// Package budget caps what model calls cost, and keeps the ledger of what they did cost.
// Amounts are in billionths of a dollar.
//
// The worst case of each attempt at a call is reserved in a transaction before the attempt is made, so
// parallel runs cannot overshoot together. It is then settled at what the call really cost.
package budget

import (
	"embed"
	"time"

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
