package journal

import (
	"slices"

	"countersign/store"
)

// Pauses says whose work is held.
type Pauses struct {
	// All covers every agent, those added later too, and people's own calls. Resumed are the exceptions.
	All     bool
	Resumed []string
	// Agents are held whatever All says.
	Agents []string
}

// Covers reports whether any of the agents is paused.
func (p Pauses) Covers(agents ...string) bool {
	return slices.ContainsFunc(agents, func(id string) bool {
		return slices.Contains(p.Agents, id) || p.All && !slices.Contains(p.Resumed, id)
	})
}

// LoadPauses returns the pauses in force.
func LoadPauses(q store.Querier) (p Pauses, err error) {
	type row struct {
		agent   string
		resumed bool
	}
	rows, err := store.All(q, func(r *row) []any { return []any{&r.agent, &r.resumed} }, `SELECT agent, resumed FROM pauses`)
	for _, r := range rows {
		switch {
		case r.agent == "":
			p.All = true
		case r.resumed:
			p.Resumed = append(p.Resumed, r.agent)
		default:
			p.Agents = append(p.Agents, r.agent)
		}
	}
	return p, err
}

// Pause holds an agent's work, or for "" all work.
func Pause(tx *store.Tx, agent string) error {
	if err := tx.Exec(`DELETE FROM pauses WHERE resumed AND ? IN ('', agent)`, agent); err != nil {
		return err
	}
	return tx.Exec(`INSERT OR IGNORE INTO pauses (agent) VALUES (?)`, agent)
}

// Unpause lets one agent go on, or for "" all work.
func Unpause(tx *store.Tx, agent string) error {
	if err := tx.Exec(`DELETE FROM pauses WHERE ? IN ('', agent)`, agent); err != nil {
		return err
	}
	return tx.Exec(`INSERT INTO pauses (agent, resumed) SELECT ?, 1 WHERE EXISTS (SELECT 1 FROM pauses WHERE agent = '')`, agent)
}
