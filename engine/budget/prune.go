package budget

import (
	"errors"
	"time"

	"countersign/store"
)

// DeleteDays deletes the ledger's oldest days before a time, up to limit, and counts them.
func DeleteDays(tx *store.Tx, before time.Time, limit int) (int, error) {
	days, err := store.Values[string](tx, `SELECT day FROM spend WHERE day < ?1 UNION SELECT day FROM budget_days WHERE day < ?1 ORDER BY day LIMIT ?2`,
		before.Format(time.DateOnly), limit)
	if err != nil || len(days) == 0 {
		return 0, err
	}
	last := days[len(days)-1]
	return len(days), errors.Join(tx.Exec(`DELETE FROM spend WHERE day <= ?`, last), tx.Exec(`DELETE FROM budget_days WHERE day <= ?`, last))
}
