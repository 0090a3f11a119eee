package approvals

import (
	"fmt"
	"slices"

	"countersign/store"
	"countersign/store/audit"
)

// The calls that one run stages take effect in the order in which it made them, as a later
// one may depend on an earlier one. A run that joined another's proposal counts as having made it.

// earlierOpen is the SQL for the latest open call that a proposal must wait for, or an empty text.
const earlierOpen = `iif(state IN ('pending', 'approved') AND run != '', coalesce((SELECT 'p' || max(earlier.number) FROM proposals earlier
	WHERE earlier.state IN ('pending', 'approved', 'running') AND earlier.number < proposals.number
	AND (earlier.run = proposals.run OR EXISTS (SELECT 1 FROM waiters WHERE proposal = earlier.id AND waiters.run = proposals.run))), ''), '')`

// WaitsFor returns what [Proposal.WaitsFor] would hold.
func WaitsFor(q store.Querier, id string) (string, error) {
	earlier, _, err := store.Maybe(q, store.Column[string], `SELECT `+earlierOpen+` FROM proposals WHERE id = ?`, id)
	return earlier, err
}

// Later returns the calls that were staged after p by its runs, and have not started. Ask
// before p's waiters are taken.
func Later(q store.Querier, p Proposal) ([]Proposal, error) {
	return store.All(q, (*Proposal).fields, selectProposals+`INDEXED BY proposals_by_run WHERE run != '' AND state IN ('pending', 'approved')
		AND run IN (SELECT ?2 UNION SELECT run FROM waiters WHERE proposal = ?1 AND run GLOB 'r*')
		AND number > (SELECT number FROM proposals WHERE id = ?1) ORDER BY number`, p.ID, p.Run)
}

// FailedIn returns a call of the run that failed or is unknown, or "". Given a proposal's id,
// it looks only at the calls before that.
func FailedIn(q store.Querier, run, before string) (string, error) {
	id, _, err := store.Maybe(q, store.Column[string], `SELECT id FROM proposals INDEXED BY proposals_by_run WHERE run = ?2 AND run != ''
		AND state IN ('failed', 'unknown') AND (?1 = '' OR number < (SELECT number FROM proposals WHERE id = ?1)) LIMIT 1`, before, run)
	return id, err
}

// OpenIn returns the calls that a run has staged and that have not ended, oldest first.
func OpenIn(q store.Querier, run string) ([]Proposal, error) {
	return store.All(q, (*Proposal).fields, selectProposals+`INDEXED BY proposals_by_run WHERE run = ? AND run != ''
		AND state IN ('pending', 'approved', 'running') ORDER BY number`, run)
}

// CallOff withdraws a proposal that is pending, or approved and not started.
func (b *Service) CallOff(tx *store.Tx, by audit.Actor, id, reason string) (Proposal, error) {
	moved, err := tx.Changed(`UPDATE proposals SET state = 'withdrawn', reason = ?, decided_at = ?
		WHERE id = ? AND state IN ('pending', 'approved')`, reason, tx.Now, id)
	if err != nil {
		return Proposal{}, err
	}
	if !moved {
		return Proposal{}, fmt.Errorf("proposal %s has started or ended, and cannot be withdrawn", id)
	}
	return b.announce(tx, by, id, audit.Detail{"reason": reason})
}

// Warn adds a warning to the cards of a pending proposal.
func (b *Service) Warn(tx *store.Tx, p Proposal, warning string) error {
	notes := slices.Insert(p.Notes, 0, Warning+warning)
	if err := tx.Exec(`UPDATE proposals SET notes = ? WHERE id = ? AND state = 'pending'`, store.JSON(notes), p.ID); err != nil {
		return err
	}
	return b.Refresh(tx, p.ID)
}

// Refresh rewrites a proposal's cards, for when what it waits for has changed.
func (b *Service) Refresh(tx *store.Tx, id string) error {
	_, err := b.show(tx, id)
	return err
}
