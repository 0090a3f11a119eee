package approvals

import "countersign/store"

// AddOpinion puts a model's opinion on a proposal's cards. It has no bearing on the decision,
// and one that comes after that is left off, as nobody decided by it.
func (b *Service) AddOpinion(tx *store.Tx, id, opinion string) error {
	added, err := tx.Changed(`UPDATE proposals SET opinion = ? WHERE id = ? AND state = 'pending'`, tx.Scrub(opinion), id)
	if err == nil && added {
		_, err = b.show(tx, id)
	}
	return err
}
