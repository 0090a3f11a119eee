// Package spending caps what model calls cost, in billionths of a dollar.
//
// The worst case of a call is reserved before it is made, in a transaction, so parallel
// runs cannot overshoot together. It is then settled at what the call really cost.
// It is the only writer of the tables in [budget.Schema].
package spending

import (
	"errors"

	"countersign/engine/budget"
	"countersign/store"
)

// A Claim is the worst case of one model call.
type Claim struct {
	Run, Agent, Task string
	Day              budget.Day
	Nano             int64
	// Unattended work cannot spend the last fifth of a limit, which is kept for people.
	Unattended bool
}

// A Shortfall is why a claim does not fit.
type Shortfall struct {
	Standing
	// Passing means that only calls under way are in its way.
	Passing bool
	// KeptForPeople means that it would fit but for the last fifth.
	KeptForPeople bool
}

// Check returns the first limit that the claim does not fit, or nil.
func (c Claim) Check(q store.Querier, limits []Limit) (*Shortfall, error) {
	var passing *Shortfall
	for _, l := range limits {
		s, err := l.Stand(q)
		if err != nil {
			return nil, err
		}
		room := s.Cap()
		if c.Unattended {
			room = fourFifths(room)
		}
		// Even a call that is said to be free needs some room, as the server may disagree.
		switch needed := max(c.Nano, 1); {
		case s.Spent+needed > room:
			return &Shortfall{Standing: s, KeptForPeople: s.Spent+needed <= s.Cap()}, nil
		case s.Spent+s.Reserved+c.Nano > room:
			passing = &Shortfall{Standing: s, Passing: true}
		}
	}
	return passing, nil
}

// Reserve sets the claim aside if it fits, and otherwise returns why not.
func (c Claim) Reserve(tx *store.Tx, limits []Limit) (*Shortfall, error) {
	short, err := c.Check(tx, limits)
	if err != nil || short != nil {
		return short, err
	}
	return nil, tx.Exec(`INSERT INTO reservations VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET nano = nano + excluded.nano`, c.Run, c.Agent, c.Task, c.Day, c.Nano)
}

// Book adds a cost to the ledger.
func Book(tx *store.Tx, s budget.Spend) error {
	return tx.Exec(`INSERT INTO spend SELECT ?1, ?2, ?3 WHERE ?3 > 0 ON CONFLICT DO UPDATE SET nano = nano + excluded.nano`, s.Day, s.Agent, s.Nano)
}

// Release ends a run's reservation, and reports whether it had one.
func Release(tx *store.Tx, run string) (bool, error) {
	return tx.Changed(`DELETE FROM reservations WHERE run = ?`, run)
}

// TakeOrphans books a run's reservation as spent, or with an empty run every one, and
// returns them. A call that a crash cut off may have been billed in full.
func TakeOrphans(tx *store.Tx, run string) ([]Claim, error) {
	orphans, err := store.All(tx, func(c *Claim) []any { return []any{&c.Run, &c.Agent, &c.Task, &c.Day, &c.Nano} },
		`DELETE FROM reservations WHERE ? IN ('', run) RETURNING run, agent, task, day, nano`, run)
	for _, c := range orphans {
		err = errors.Join(err, Book(tx, budget.Spend{Day: c.Day, Agent: c.Agent, Nano: c.Nano}))
	}
	return orphans, err
}
