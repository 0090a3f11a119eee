package journal

import (
	"slices"
	"time"

	"countersign/store"
)

// Pauses says whose work is paused.
type Pauses struct {
	// All covers every agent, those added later too, and manual calls. Resumed are the exceptions.
	All     bool
	Resumed []string
	// Agents are paused whatever All says.
	Agents []string
}

// Covers reports whether any of the agents is paused.
func (p Pauses) Covers(agents ...string) bool {
	return slices.ContainsFunc(agents, func(id string) bool {
		return slices.Contains(p.Agents, id) || p.All && !slices.Contains(p.Resumed, id)
	})
}

// LoadPauses returns the pauses in force.
func LoadPauses(q store.Querier) (p Pauses, err error) {
	type row struct {
		agent   string
		resumed bool
	}
	rows, err := store.All(q, func(r *row) []any { return []any{&r.agent, &r.resumed} }, `SELECT agent, resumed FROM pauses`)
	for _, r := range rows {
		switch {
		case r.agent == "":
			p.All = true
		case r.resumed:
			p.Resumed = append(p.Resumed, r.agent)
		default:
			p.Agents = append(p.Agents, r.agent)
		}
	}
	return p, err
}

// Pause holds an agent's work, or for "" all work.
func Pause(tx *store.Tx, agent string) error {
	if err := tx.Exec(`DELETE FROM pauses WHERE resumed AND ? IN ('', agent)`, agent); err != nil {
		return err
	}
	return tx.Exec(`INSERT OR IGNORE INTO pauses (agent) VALUES (?)`, agent)
}

// Unpause lets one agent go on, or for "" all work.
func Unpause(tx *store.Tx, agent string) error {
	if err := tx.Exec(`DELETE FROM pauses WHERE ? IN ('', agent)`, agent); err != nil {
		return err
	}
	return tx.Exec(`INSERT INTO pauses (agent, resumed) SELECT ?, 1 WHERE EXISTS (SELECT 1 FROM pauses WHERE agent = '')`, agent)
}

// Park suspends a run until the budget has room. atLimit means that a daily limit is reached,
// and not just reserved by calls under way. It reports whether the run is at a limit for the first time.
func Park(tx *store.Tx, r Run, until time.Time, atLimit bool) (first bool, err error) {
	if err := tx.Exec(`UPDATE runs SET parked_until = ?, parked_at_limit = ? WHERE number = ?`, until, atLimit, r.Number); err != nil {
		return false, err
	}
	if !atLimit {
		return false, nil
	}
	return tx.Changed(`UPDATE runs SET told_of_limit = 1 WHERE number = ? AND NOT told_of_limit`, r.Number)
}

// Unpark lets parked runs try again: all of them, or only those that wait for other calls' reservations.
// Their time moves into the past and not to zero, so that they count as waiting until they are resumed.
func Unpark(tx *store.Tx, all bool) error {
	return tx.Exec(`UPDATE runs INDEXED BY runs_parked SET parked_until = 1
		WHERE state = 'running' AND parked_until > 1 AND (? OR NOT parked_at_limit)`, all)
}

// CountAtLimit returns how many runs wait at a daily limit.
func CountAtLimit(q store.Querier, now time.Time) (int, error) {
	return store.Value[int](q, `SELECT count(*) FROM runs INDEXED BY runs_one_at_a_time WHERE state = 'running' AND parked_until > ? AND parked_at_limit`, now)
}
