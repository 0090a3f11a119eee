package approvals

import "countersign/store"

// Rewind follows a clock that was set back: no proposal stays open for more than its
// lifetime from now. Its reminder and its escalation move with it.
func (b *Service) Rewind(tx *store.Tx) error {
	moved, err := store.Values[string](tx, `UPDATE proposals SET expires_at = ?1 + lifetime_ms,
		remind_at = iif(remind_at = 0, 0, max(1, remind_at - expires_at + ?1 + lifetime_ms)),
		escalate_at = iif(escalate_at = 0, 0, max(1, escalate_at - expires_at + ?1 + lifetime_ms))
		WHERE state = 'pending' AND expires_at > ?1 + lifetime_ms RETURNING 'p' || number`, tx.Now)
	for _, id := range moved {
		if err == nil {
			_, err = b.show(tx, id)
		}
	}
	return err
}
