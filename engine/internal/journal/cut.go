package journal

import "countersign/store"

// RunsInCalls returns the open runs with a call that is marked as running.
func RunsInCalls(q store.Querier) ([]string, error) {
	return store.Values[string](q, `SELECT 'r' || number FROM runs INDEXED BY runs_one_at_a_time WHERE state = 'running'
		AND EXISTS (SELECT 1 FROM calls WHERE run = runs.number AND calls.state = 'running')`)
}
