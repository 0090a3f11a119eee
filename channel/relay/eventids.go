package relay

import (
	"time"

	"countersign/store"
)

// EventIDsKept is how long an event's id keeps a repeat out. No service repeats one later.
const EventIDsKept = 30 * 24 * time.Hour

// DeleteEventIDs forgets the events that were received before a time. It is one statement, as no
// index leads to them and each batch would read the table anew.
func DeleteEventIDs(tx *store.Tx, before time.Time) error {
	return tx.Exec(`DELETE FROM inbox WHERE received_at < ?`, before)
}
