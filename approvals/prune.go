package approvals

import (
	"errors"
	"time"

	"countersign/store"
)

// Ended returns the proposals that were made and decided before a time and have ended,
// less the first skip. An unknown action ends when it is dismissed.
func Ended(q store.Querier, before time.Time, skip, limit int) ([]string, error) {
	return store.Values[string](q, `SELECT id FROM proposals WHERE state NOT IN ('pending', 'approved', 'running')
		AND (state != 'unknown' OR dismissed != '') AND created_at < ?1 AND decided_at < ?1 ORDER BY created_at, number LIMIT ?2 OFFSET ?3`, before, limit, skip)
}

// Delete deletes a proposal that [Ended] has returned. Its record stays in the audit.
func Delete(tx *store.Tx, id string) error {
	return errors.Join(tx.Exec(`DELETE FROM proposals WHERE id = ?`, id),
		tx.Exec(`DELETE FROM votes WHERE proposal = ?`, id), tx.Exec(`DELETE FROM waiters WHERE proposal = ?`, id))
}

// Needs reports whether id is that of a proposal that has not ended, or of a run or task
// that one is for.
func Needs(q store.Querier, id string) (bool, error) {
	return store.Value[bool](q, `SELECT ?1 != '' AND (EXISTS (SELECT 1 FROM waiters WHERE ?1 IN (run, task))
		OR EXISTS (SELECT 1 FROM proposals WHERE state IN ('pending', 'approved', 'running') AND ?1 IN (id, run, task)))`, id)
}

// NeedsConversation reports whether the conversation waits for a proposal.
func NeedsConversation(q store.Querier, id int64) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM waiters WHERE conversation = ?)`, id)
}
