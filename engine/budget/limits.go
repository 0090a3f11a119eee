package budget

import (
	"math"

	"countersign/store"
)

// fourFifths returns the share of a limit at which scheduled work stops and people are warned.
func fourFifths(nano int64) int64 { return nano / 5 * 4 }

// Nano converts dollars to billionths of a dollar.
func Nano(dollars float64) int64 { return int64(math.Round(dollars * 1e9)) }

// A Limit caps one day's spend of an agent, or with an empty Agent of the instance.
type Limit struct {
	Day   Day
	Agent string
	// Nano is the configured amount.
	Nano int64
}

// A Standing is a limit with what has been added to it, spent and reserved.
type Standing struct {
	Limit
	Raised, Spent, Reserved int64
}

// Cap returns what may be spent in all.
func (s Standing) Cap() int64 { return s.Nano + s.Raised }

// Stand returns where a limit stands. A reservation from before midnight counts too, as
// its call is charged to the day on which it ends.
func (l Limit) Stand(q store.Querier) (Standing, error) {
	s, err := store.One(q, func(s *Standing) []any { return []any{&s.Raised, &s.Spent, &s.Reserved} }, `SELECT
		(SELECT coalesce(max(raised), 0) FROM budget_days WHERE day = ?1 AND agent = ?2),
		(SELECT coalesce(sum(nano), 0) FROM spend WHERE day = ?1 AND ?2 IN ('', agent)),
		(SELECT coalesce(sum(nano), 0) FROM reservations WHERE ?2 IN ('', agent))`, l.Day, l.Agent)
	s.Limit = l
	return s, err
}

// Raise adds to the limit, for its day only.
func (l Limit) Raise(tx *store.Tx, nano int64) error {
	return tx.Exec(`INSERT INTO budget_days (day, agent, raised) VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET raised = raised + excluded.raised`, l.Day, l.Agent, nano)
}

// TakeWarning reports true once a day, when four fifths are spent.
func (s Standing) TakeWarning(tx *store.Tx) (bool, error) {
	if s.Spent < fourFifths(s.Cap()) {
		return false, nil
	}
	return tx.Changed(`INSERT INTO budget_days (day, agent, warned) VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET warned = 1 WHERE NOT warned`, s.Day, s.Agent)
}

// TakeQuestion reports true once for each cap, so that approvers are asked once to raise it.
func (s Standing) TakeQuestion(tx *store.Tx) (bool, error) {
	return tx.Changed(`INSERT INTO budget_days (day, agent, asked) VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET asked = excluded.asked WHERE asked != excluded.asked`,
		s.Day, s.Agent, s.Cap())
}

// ForgetQuestion lets [Standing.TakeQuestion] ask again, for a question that got no answer.
func (l Limit) ForgetQuestion(tx *store.Tx) error {
	return tx.Exec(`UPDATE budget_days SET asked = 0 WHERE day = ? AND agent = ?`, l.Day, l.Agent)
}

// Usual returns an agent's mean spend on the days before this one, within a week, on
// which it spent anything.
func Usual(q store.Querier, today Day, agent string) (int64, error) {
	return store.Value[int64](q, `SELECT CAST(coalesce(avg(nano), 0) AS INTEGER) FROM spend WHERE day >= date(?1, '-7 days') AND day < ?1 AND agent = ?2`, today, agent)
}
