package taskboard

import "countersign/store"

// Spend adds a cost, in billionths of a dollar, to a task and to all above it.
func Spend(tx *store.Tx, id string, nano int64) error {
	if nano == 0 {
		return nil
	}
	return tx.Exec(`WITH RECURSIVE above (id) AS (SELECT ? UNION SELECT parent FROM above CROSS JOIN tasks USING (id))
		UPDATE tasks SET spent = spent + ? WHERE id IN above`, id, nano)
}

// Funds is what a task may still spend or hand down.
type Funds struct {
	// Budget is 0 if there is no limit.
	Budget int64
	// Left is the budget less what is spent, and less what is set aside for open children.
	Left int64
}

// Spent reports whether there is a budget, and nothing left of it.
func (f Funds) Spent() bool { return f.Budget > 0 && f.Left <= 0 }

// FundsOf returns a task's funds. Without a task there is no limit.
func FundsOf(q store.Querier, id string) (Funds, error) {
	funds, _, err := store.Maybe(q, func(f *Funds) []any { return []any{&f.Budget, &f.Left} }, `SELECT budget, budget - spent -
		(SELECT coalesce(sum(max(0, budget - spent)), 0) FROM tasks INDEXED BY tasks_open_by_parent
			WHERE parent = ?1 AND parent != '' AND finished_at = 0)
		FROM tasks WHERE id = ?1 AND budget > 0`, id)
	return funds, err
}
