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

// A Claim is the worst case of one model call.
type Claim struct {
	Run, Agent, Task string
	Day              Day
	Nano             int64
	// Unattended work cannot spend the last fifth of a limit, which is kept for people.
	Unattended bool
}

// A Shortfall is why a claim does not fit.
type Shortfall struct {
	Standing
	// Passing means that the claim may fit once the calls under way have ended.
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

// ReservedFor returns what the calls under way have reserved for a task. If below is set, it adds
// the reservations of subtasks that have ended, as their cost will be charged to this task.
func ReservedFor(q store.Querier, task string, below bool) (int64, error) {
	return store.Value[int64](q, `WITH RECURSIVE held (id, nano) AS (SELECT task, nano FROM reservations WHERE task != ''
		UNION ALL SELECT parent, nano FROM held CROSS JOIN tasks USING (id) WHERE ?2 AND finished_at > 0 AND parent != '')
		SELECT coalesce(sum(nano), 0) FROM held WHERE id = ?1`, task, below)
}

// Charge adds a cost to the ledger.
func Charge(tx *store.Tx, s Spend) error {
	return tx.Exec(`INSERT INTO spend SELECT ?1, ?2, ?3 WHERE ?3 > 0 ON CONFLICT DO UPDATE SET nano = nano + excluded.nano`, s.Day, s.Agent, s.Nano)
}

// HasReservation reports whether a run has a reservation.
func HasReservation(q store.Querier, run string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM reservations WHERE run = ?)`, run)
}

// Release ends a run's reservation, and reports whether it had one.
func Release(tx *store.Tx, run string) (bool, error) {
	return tx.Changed(`DELETE FROM reservations WHERE run = ?`, run)
}

// Probe is the Run of the reservation for a model probe. Only one probe runs at a time.
const Probe = "model-probe"

// TakeOrphans records a run's reservation as spent and returns it, because a call that a crash
// cut off may have been billed in full. An empty run means every reservation except that of a
// [Probe], which may just have begun.
func TakeOrphans(tx *store.Tx, run string) ([]Claim, error) {
	orphans, err := store.All(tx, func(c *Claim) []any { return []any{&c.Run, &c.Agent, &c.Task, &c.Day, &c.Nano} },
		`DELETE FROM reservations WHERE run = ?1 OR ?1 = '' AND run != ?2 RETURNING run, agent, task, day, nano`, run, Probe)
	if err != nil {
		return nil, err
	}
	for _, c := range orphans {
		if err := Charge(tx, Spend{Day: c.Day, Agent: c.Agent, Nano: c.Nano}); err != nil {
			return nil, err
		}
	}
	return orphans, nil
}
