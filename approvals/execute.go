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

// Queued returns what [Proposal.WaitsFor] would hold, and the proposal's tool.
func Queued(q store.Querier, id string) (waitsFor, tool string, err error) {
	_, _, err = store.Maybe(q, func(*struct{}) []any { return []any{&waitsFor, &tool} }, `SELECT `+earlierOpen+`, tool FROM proposals WHERE id = ?`, id)
	return waitsFor, tool, err
}

// Later returns the calls that p's runs staged after it and that have not started. Call it
// before [TakeWaiters], as it finds those runs through p's waiters.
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
func (s *Service) CallOff(tx *store.Tx, by audit.Actor, id, reason string) (Proposal, error) {
	moved, err := tx.Changed(`UPDATE proposals SET state = 'withdrawn', reason = ?, decided_at = ?
		WHERE id = ? AND state IN ('pending', 'approved')`, reason, tx.Now, id)
	if err != nil {
		return Proposal{}, err
	}
	if !moved {
		return Proposal{}, fmt.Errorf("proposal %s has started or ended, and cannot be withdrawn", id)
	}
	return s.announce(tx, by, id, audit.Detail{"reason": reason})
}

// Warn adds a warning to the cards of a pending proposal.
func (s *Service) Warn(tx *store.Tx, p Proposal, warning string) error {
	return s.setNotes(tx, p.ID, slices.Insert(p.Notes, 0, Warning+warning))
}

func (s *Service) setNotes(tx *store.Tx, id string, notes []string) error {
	if err := tx.Exec(`UPDATE proposals SET notes = ? WHERE id = ? AND state = 'pending'`, store.JSON(notes), id); err != nil {
		return err
	}
	return s.Refresh(tx, id)
}

// Refresh rewrites a proposal's cards after something that they show has changed.
func (s *Service) Refresh(tx *store.Tx, id string) error {
	_, err := s.updateCards(tx, id)
	return err
}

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
func (s *Service) Finish(tx *store.Tx, by audit.Actor, id string, state State, outcome string) (Proposal, error) {
	finished, err := tx.Changed(`UPDATE proposals SET state = ?1, outcome = ?2 WHERE id = ?3
		AND (state = 'running' AND ?1 IN ('done', 'failed', 'unknown') OR state = 'approved' AND ?1 = 'failed')`, state, tx.Scrub(outcome), id)
	if err != nil {
		return Proposal{}, err
	}
	if !finished {
		return Proposal{}, fmt.Errorf("proposal %s cannot become %s", id, state)
	}
	return s.announce(tx, by, id, audit.Detail{"outcome": outcome})
}
