package guard

import (
	"time"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
)

// A Quarantine holds an agent until it is lifted.
type Quarantine struct {
	Agent  string    `json:"agent"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
}

// Quarantines returns those in force.
func Quarantines(q store.Querier) ([]Quarantine, error) {
	return store.All(q, func(x *Quarantine) []any { return []any{&x.Agent, &x.Reason, &x.Since} }, `SELECT agent, reason, since FROM quarantines ORDER BY agent`)
}

// IsQuarantined reports whether the agent is quarantined.
func IsQuarantined(q store.Querier, agent string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM quarantines WHERE agent = ?)`, agent)
}

// Impose quarantines an agent, and reports false if it was already.
func Impose(tx *store.Tx, by audit.Actor, agent, reason string) (bool, error) {
	imposed, err := tx.Changed(`INSERT OR IGNORE INTO quarantines VALUES (?, ?, ?)`, agent, reason, tx.Now)
	if err != nil || !imposed {
		return false, err
	}
	return true, audit.Append(tx, by, "agent.quarantined", agent, audit.Detail{"reason": reason})
}

// Lift ends a quarantine, and lets the agent's counts start afresh. It can be done only on
// the admin page, so that a stolen chat account cannot do it.
func Lift(tx *store.Tx, by audit.Actor, agent string) error {
	if by.Channel != "admin" {
		return refusal.Errorf("a quarantine can be lifted only on the admin page")
	}
	lifted, err := tx.Changed(`DELETE FROM quarantines WHERE agent = ?`, agent)
	if err != nil {
		return err
	}
	if !lifted {
		return refusal.Errorf("that agent is not quarantined")
	}
	if err := tx.Exec(`DELETE FROM guard_signals WHERE agent = ?`, agent); err != nil {
		return err
	}
	return audit.Append(tx, by, "agent.released", agent, nil)
}
