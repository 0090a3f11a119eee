package relay

import (
	"time"

	"countersign/store"
)

// A Settled delivery has arrived, or is no longer wanted.
type Settled struct {
	Subject string

	id   int64
	code string
}

// SettledBefore returns the deliveries that were settled before a time, less the first skip.
func SettledBefore(q store.Querier, before time.Time, skip, limit int) ([]Settled, error) {
	return store.All(q, func(s *Settled) []any { return []any{&s.id, &s.Subject, &s.code} }, `SELECT id, subject, code FROM outbox INDEXED BY outbox_settled
		WHERE state IN ('delivered', 'dropped', 'dismissed') AND finished_at < ? ORDER BY finished_at, id LIMIT ? OFFSET ?`, before, limit, skip)
}

// Delete deletes the delivery, unless it still counts as unknown, or is of a card that is
// open or has another delivery that is not settled.
func (s Settled) Delete(tx *store.Tx) (bool, error) {
	return tx.Changed(`DELETE FROM outbox WHERE id = ?1 AND NOT (state = 'delivered' AND unknowns > 0)
		AND NOT EXISTS (SELECT 1 FROM card_copies JOIN cards ON cards.id = card WHERE card_copies.code = ?2 AND open)
		AND NOT EXISTS (SELECT 1 FROM card_copies mine CROSS JOIN card_copies other USING (card)
			CROSS JOIN outbox sent ON sent.code = other.code AND sent.code != ''
			WHERE mine.code = ?2 AND sent.state NOT IN ('delivered', 'dropped', 'dismissed'))`, s.id, s.code)
}

// DeleteCards deletes up to limit closed cards of which no delivery is left, and counts
// them. Their codes then decide nothing, like any unknown code.
func DeleteCards(tx *store.Tx, limit int) (int, error) {
	gone, err := store.Values[int64](tx, `DELETE FROM cards WHERE id IN (SELECT id FROM cards WHERE NOT open AND NOT EXISTS
		(SELECT 1 FROM card_copies CROSS JOIN outbox ON outbox.code = card_copies.code AND outbox.code != '' WHERE card = cards.id)
		LIMIT ?) RETURNING id`, limit)
	return len(gone), err
}

// EventIDsKept is how long an event's id is kept to recognise a repeat. No service repeats one later.
const EventIDsKept = 30 * 24 * time.Hour

// DeleteEventIDs forgets the events that were received before a time, and the status messages that had ended
// by then. It is one statement for each table, as no index leads to them and each batch would read it anew.
func DeleteEventIDs(tx *store.Tx, before time.Time) error {
	if err := tx.Exec(`DELETE FROM said WHERE received_at < ?`, before); err != nil {
		return err
	}
	if err := tx.Exec(`DELETE FROM statuses WHERE ended AND updated_at < ?`, before); err != nil {
		return err
	}
	return tx.Exec(`DELETE FROM inbox WHERE received_at < ?`, before)
}
