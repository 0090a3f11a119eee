package approvals

import (
	"cmp"
	"strings"

	"countersign/store"
	"countersign/store/audit"
)

const (
	// manualPrefix cannot start an agent's id.
	manualPrefix = "run:"
	byHandNote   = ", by hand"
)

// ManualAgent returns what stands for the agent in a call that a person makes without one.
// Grants and the limit on open proposals are therefore each person's own.
func ManualAgent(person string) string { return manualPrefix + person }

// IsManual reports whether a person made the call without an agent.
func (a Action) IsManual() bool { return a.Kind() == ManualCall }

// Caller names the agent, or the person who made the call without one.
func (a Action) Caller() string {
	if person, isByHand := strings.CutPrefix(a.Agent, manualPrefix); isByHand {
		return cmp.Or(person, "the operator") + byHandNote
	}
	return a.Agent
}

// Allow freezes a call that needs no card as approved, so that it runs at most once like
// any other. The identical call must not be open.
func (b *Service) Allow(tx *store.Tx, by audit.Actor, d Request, ruling Result, w Waiter) (Proposal, error) {
	id, err := b.insert(tx, d, ruling)
	if err == nil {
		err = addWaiter(tx, id, w)
	}
	if err == nil {
		err = tx.Exec(`UPDATE proposals SET state = 'approved', decided_at = ? WHERE id = ?`, tx.Now, id)
	}
	if err != nil {
		return Proposal{}, err
	}
	p, err := Get(tx, id)
	if err != nil {
		return p, err
	}
	return p, audit.Append(tx, by, "proposal.allowed", id, audit.Detail{"tool": d.Tool, "summary": d.Summary, "digest": p.Digest, "allowed": ruling.Why})
}
