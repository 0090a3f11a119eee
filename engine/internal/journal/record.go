package journal

import (
	"time"

	"countersign/store"
)

// RunsOf returns an agent's newest runs.
func RunsOf(q store.Querier, agent string, limit int) ([]Run, error) {
	return store.All(q, (*Run).fields, selectRuns+`WHERE agent = ? ORDER BY started_at DESC, number DESC LIMIT ?`, agent, limit)
}

// SampleRuns returns the ids of some of the agents' runs since a time, drawn at random.
// Those that called no tool come last.
func SampleRuns(q store.Querier, agents []string, since time.Time, limit int) ([]string, error) {
	return store.Values[string](q, `SELECT 'r' || number FROM runs WHERE agent IN (SELECT value FROM json_each(?)) AND started_at >= ?
		ORDER BY NOT EXISTS (SELECT 1 FROM calls WHERE run = number), random() LIMIT ?`, store.JSON(agents), since, limit)
}
