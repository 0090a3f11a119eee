package journal

import (
	"time"

	"countersign/store"
)

// Park sets a run aside for the budget. It reports whether this is the first time that
// the run is at a limit, and not merely behind calls under way.
func Park(tx *store.Tx, r Run, until time.Time, atLimit bool) (first bool, err error) {
	if err := tx.Exec(`UPDATE runs SET parked_until = ?, parked_at_limit = ? WHERE number = ?`, until, atLimit, r.Number); err != nil || !atLimit {
		return false, err
	}
	return tx.Changed(`UPDATE runs SET told_of_limit = 1 WHERE number = ? AND NOT told_of_limit`, r.Number)
}

// Unpark lets parked runs try again: all, or only those behind calls under way. Their time
// moves into the past and not to zero, so that they count as waiting until they are resumed.
func Unpark(tx *store.Tx, all bool) (bool, error) {
	return tx.Changed(`UPDATE runs INDEXED BY runs_parked SET parked_until = 1
		WHERE state = 'running' AND parked_until > 1 AND (? OR NOT parked_at_limit)`, all)
}

// CountAtLimit returns how many runs wait at a daily limit.
func CountAtLimit(q store.Querier, now time.Time) (int, error) {
	return store.Value[int](q, `SELECT count(*) FROM runs INDEXED BY runs_one_at_a_time WHERE state = 'running' AND parked_until > ? AND parked_at_limit`, now)
}
