package approvals

import (
	"countersign/store"
	"countersign/store/audit"
)

// WhileRenaming lets rename change the agent of proposals, which is frozen at all other times.
// Each open one then gets the digest and the card that go with the new id, and keeps its votes.
func (s *Service) WhileRenaming(tx *store.Tx, by audit.Actor, rename func() error) error {
	open, err := store.All(tx, (*Proposal).fields, selectProposals+`WHERE state IN ('pending', 'approved', 'running') ORDER BY number`)
	if err != nil {
		return err
	}
	if err := tx.Exec(`INSERT INTO proposals_renaming VALUES (1)`); err != nil {
		return err
	}
	if err := rename(); err != nil {
		return err
	}
	var renamed []Proposal
	for _, p := range open {
		// A call that no longer matches its digest must not gain one that it does match.
		if p.digest() != p.Digest {
			continue
		}
		// Digests are unique, and two agents that swap ids may swap these too. So all are cleared first.
		agent, changed, err := store.Maybe(tx, store.Column[string],
			`UPDATE proposals SET digest = id WHERE id = ? AND agent != ? RETURNING agent`, p.ID, p.Agent)
		if err != nil {
			return err
		}
		if changed {
			p.Agent = agent
			renamed = append(renamed, p)
		}
	}
	for _, p := range renamed {
		if err := s.storeDigest(tx, by, p); err != nil {
			return err
		}
	}
	return tx.Exec(`DELETE FROM proposals_renaming`)
}

func (s *Service) storeDigest(tx *store.Tx, by audit.Actor, p Proposal) error {
	if err := tx.Exec(`UPDATE proposals SET digest = ? WHERE id = ?`, p.digest(), p.ID); err != nil {
		return err
	}
	detail := audit.Detail{"agent": p.Agent, "digest": p.digest(), "former_digest": p.Digest}
	if err := audit.Append(tx, by, "proposal.renamed", p.ID, detail); err != nil {
		return err
	}
	return s.Refresh(tx, p.ID)
}
