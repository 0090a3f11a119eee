package approvals

import (
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
)

// Dismiss records that a person has looked into a failed or unknown action, which ends the
// warnings about it. The finding says who, and what they found. The state stays as it is.
func (b *Service) Dismiss(tx *store.Tx, by audit.Actor, id, finding string) (Proposal, error) {
	p, err := Get(tx, id)
	switch {
	case err != nil:
		return p, err
	case p.State != Unknown && p.State != Failed:
		return p, refusal.Errorf("%s is %s; only an action that failed, or whose outcome is unknown, can be dismissed", p.ID, p.State)
	case p.Dismissed != "":
		return p, refusal.Errorf("nothing changed: %s was already %s", p.ID, p.Dismissed)
	}
	if err := tx.Exec(`UPDATE proposals SET dismissed = ? WHERE id = ?`, tx.Scrub(finding), p.ID); err != nil {
		return p, err
	}
	if err := audit.Append(tx, by, "proposal.dismissed", p.ID, audit.Detail{"finding": finding}); err != nil {
		return p, err
	}
	return b.show(tx, p.ID)
}
