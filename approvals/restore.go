package approvals

import (
	"errors"
	"slices"

	"countersign/store"
)

const restoredNote = "This came back with a backup. It may have been decided, and even run, after that was made."

// Restored makes each pending proposal from a backup start without votes, and say where
// it came from. Approved calls count as running from here on, as they may have run since.
func (b *Service) Restored(tx *store.Tx) error {
	pending, err := InState(tx, Pending, -1)
	for _, p := range pending {
		if !slices.Contains(p.Notes, restoredNote) {
			p.Notes = slices.Insert(p.Notes, 0, restoredNote)
		}
		showErr := errors.Join(tx.Exec(`DELETE FROM votes WHERE proposal = ?`, p.ID),
			tx.Exec(`UPDATE proposals SET notes = ? WHERE id = ?`, store.JSON(p.Notes), p.ID))
		if showErr == nil {
			_, showErr = b.show(tx, p.ID)
		}
		err = errors.Join(err, showErr)
	}
	return errors.Join(err, tx.Exec(`UPDATE proposals SET state = 'running' WHERE state = 'approved'`))
}
