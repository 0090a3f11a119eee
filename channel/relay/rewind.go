package relay

import (
	"time"

	"countersign/store"
)

// Rewind follows a clock that was set back by d, so that a hold lasts no longer than was
// asked, and trouble is still announced after its grace.
func Rewind(tx *store.Tx, d time.Duration) error {
	return tx.Exec(`UPDATE troubles SET hold_until = max(hold_until - ?, 0), since = min(since, ?)`, d.Milliseconds(), tx.Now)
}
