package taskboard

import (
	"math"

	"countersign/store"
)

func isBudget(dollars float64) bool { return dollars >= 1e-6 && dollars <= maxBudgetUSD }

func nano(dollars float64) int64 { return int64(math.Round(dollars * 1e9)) }

// Spend adds a cost, in billionths of a dollar, to a task and to all above it.
func Spend(tx *store.Tx, id string, cost int64) error {
	if cost == 0 {
		return nil
	}
	return tx.Exec(`WITH RECURSIVE above (id) AS (SELECT ?1 UNION SELECT parent FROM above CROSS JOIN tasks USING (id))
		UPDATE tasks SET spent = spent + ?2, own_spent = own_spent + iif(id = ?1, ?2, 0) WHERE id IN above`, id, cost)
}

// Funds is what a task may still spend or hand down.
type Funds struct {
	// Budget is 0 if there is no limit.
	Budget int64
	// Left is the budget less what is spent, and less what is set aside for open children.
	Left int64
	// Default means that Budget comes from tasks.budget_usd. Each subtask then has that much of its own.
	Default bool
}

// Covers reports whether something is left, and at least the cost.
func (f Funds) Covers(cost int64) bool { return f.Budget == 0 || f.Left >= max(cost, 1) }

// Spent reports whether there is a budget, and nothing left of it.
func (f Funds) Spent() bool { return f.Budget > 0 && f.Left <= 0 }

// BudgetNano returns the default budget in billionths of a dollar.
func (c Config) BudgetNano() int64 { return nano(c.BudgetUSD) }

// FundsOf returns a task's funds under its own budget, or else under the default.
func (c Config) FundsOf(q store.Querier, id string) (Funds, error) {
	funds, err := FundsOf(q, id)
	if err != nil || funds.Budget > 0 {
		return funds, err
	}
	spent, err := store.Value[int64](q, `SELECT own_spent FROM tasks WHERE id = ?`, id)
	return Funds{Budget: c.BudgetNano(), Left: c.BudgetNano() - spent, Default: true}, err
}

// FundsOf returns a task's funds under the budget that it was given. They are zero without a task or such a budget.
func FundsOf(q store.Querier, id string) (Funds, error) {
	funds, _, err := store.Maybe(q, func(f *Funds) []any { return []any{&f.Budget, &f.Left} }, `SELECT budget, budget - spent -
		(SELECT coalesce(sum(max(0, budget - spent)), 0) FROM tasks INDEXED BY tasks_open_by_parent
			WHERE parent = ?1 AND parent != '' AND finished_at = 0)
		FROM tasks WHERE id = ?1 AND budget > 0`, id)
	return funds, err
}
