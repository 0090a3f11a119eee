package control

import (
	"errors"
	"slices"
	"time"

	"countersign/engine/budget"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/text"
)

// A Budget is today's spend against the limits.
type Budget struct {
	Day budget.Day `json:"day"`
	BudgetLine
	Agents []BudgetLine `json:"agents"`
	// Waiting counts the runs that wait for the budget.
	Waiting int `json:"waiting_runs"`
}

// A BudgetLine is in billionths of a dollar. LimitNano includes today's raises, and is 0
// for an agent without a limit of its own.
type BudgetLine struct {
	Agent        string `json:"agent,omitempty"`
	SpentNano    int64  `json:"spent_nano_usd"`
	ReservedNano int64  `json:"reserved_nano_usd"`
	LimitNano    int64  `json:"limit_nano_usd"`
}

func (l BudgetLine) String() string {
	if l.LimitNano == 0 {
		return text.Dollars(l.SpentNano)
	}
	return text.Dollars(l.SpentNano) + " of " + text.Dollars(l.LimitNano)
}

// Budget returns today's spend, in all and by agent.
func (c *Control) Budget(q store.Querier) (Budget, error) {
	settings, now := c.Settings(), time.Now()
	b := Budget{Day: budget.DayOf(now, settings.Zone), Agents: []BudgetLine{}}
	open, err := journal.OpenRuns(q)
	b.Waiting = len(slices.DeleteFunc(open, func(r journal.OpenRun) bool { return !r.ParkedUntil.After(now) }))
	for _, id := range append([]string{""}, settings.IDs()...) {
		limit := budget.Limit{Day: b.Day, Agent: id}
		if limits := settings.Limits(id, now); limits[len(limits)-1].Agent == id {
			limit = limits[len(limits)-1]
		}
		s, standErr := limit.Stand(q)
		line := BudgetLine{Agent: id, SpentNano: s.Spent, ReservedNano: s.Reserved, LimitNano: s.Cap()}
		if err = errors.Join(err, standErr); id == "" {
			b.BudgetLine = line
		} else {
			b.Agents = append(b.Agents, line)
		}
	}
	return b, err
}
