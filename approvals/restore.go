package approvals

import (
	"errors"
	"slices"

	"countersign/store"
)

const restoredNote = "This came back with a backup. It may have been decided, and even run, after that was made."

// Restored prepares the proposals of a restored backup. Pending ones lose their votes and get
// a note. Approved ones are marked as running, because they may have run since the backup.
// Only the lasting grants stay.
func (s *Service) Restored(tx *store.Tx) error {
	if err := endRestoredGrants(tx); err != nil {
		return err
	}
	pending, err := InState(tx, Pending, -1)
	if err != nil {
		return err
	}
	for _, p := range pending {
		if !slices.Contains(p.Notes, restoredNote) {
			p.Notes = slices.Insert(p.Notes, 0, restoredNote)
		}
		if err := tx.Exec(`DELETE FROM votes WHERE proposal = ?`, p.ID); err != nil {
			return err
		}
		if err := s.setNotes(tx, p.ID, p.Notes); err != nil {
			return err
		}
	}
	return tx.Exec(`UPDATE proposals SET state = 'running' WHERE state = 'approved'`)
}

// ResetUnreadable makes the open proposals that cannot be read readable again, and returns
// them. They have lost their terms, so the caller must end them in the same transaction.
func ResetUnreadable(tx *store.Tx) (reset []Proposal, err error) {
	ids, err := store.Values[string](tx, `SELECT id FROM proposals WHERE state IN ('pending', 'approved', 'running')`)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		if _, err := Get(tx, id); !errors.Is(err, store.ErrUnreadable) {
			continue
		}
		err := tx.Exec(`UPDATE proposals SET facts = '{}', approvers = 'null', notes = 'null', need = 1, grantable = 0, firm = 0, escalate_at = 0,
			lifetime_ms = 0, decided_at = 0, created_at = CAST(created_at AS INTEGER), expires_at = ? WHERE id = ?`, tx.Now, id)
		if err != nil {
			return nil, err
		}
		p, err := Get(tx, id)
		if err != nil {
			return nil, err
		}
		reset = append(reset, p)
	}
	return reset, nil
}
