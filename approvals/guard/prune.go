package guard

import (
	"time"

	"countersign/store"
)

// DeleteFindings deletes up to limit findings from before a time, and counts them. Those
// about an agent in quarantine stay, as they say why.
func DeleteFindings(tx *store.Tx, before time.Time, limit int) (int, error) {
	gone, err := store.Values[int64](tx, `DELETE FROM findings WHERE number IN
		(SELECT number FROM findings WHERE at < ? AND agent NOT IN (SELECT agent FROM quarantines) LIMIT ?) RETURNING number`, before, limit)
	return len(gone), err
}
