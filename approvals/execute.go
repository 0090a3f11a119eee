package approvals

import (
	"fmt"

	"countersign/store"
	"countersign/store/audit"
)

// Start marks an approved proposal as running. It succeeds once: the caller may run the
// call after the commit, and nobody else ever may.
func Start(tx *store.Tx, by audit.Actor, p Proposal) error {
	started, err := tx.Changed(`UPDATE proposals SET state = 'running' WHERE id = ? AND state = 'approved' AND digest = ?`, p.ID, p.digest())
	if err != nil {
		return err
	}
	if !started {
		return fmt.Errorf("proposal %s is not approved, or its call is not the one that was approved", p.ID)
	}
	return audit.Append(tx, by, "proposal.running", p.ID, audit.Detail{"agent": p.Agent, "tool": p.Tool, "digest": p.Digest})
}

// Finish records what came of an approved call: [Done], [Failed] or [Unknown]. One that
// never started can only fail.
func (b *Service) Finish(tx *store.Tx, by audit.Actor, id string, state State, outcome string) (Proposal, error) {
	finished, err := tx.Changed(`UPDATE proposals SET state = ?1, outcome = ?2 WHERE id = ?3
		AND (state = 'running' AND ?1 IN ('done', 'failed', 'unknown') OR state = 'approved' AND ?1 = 'failed')`, state, tx.Scrub(outcome), id)
	if err != nil {
		return Proposal{}, err
	}
	if !finished {
		return Proposal{}, fmt.Errorf("proposal %s cannot become %s", id, state)
	}
	return b.announce(tx, by, id, audit.Detail{"outcome": outcome})
}
