package journal

import (
	"errors"
	"slices"

	"countersign/store"
)

// Pauses lists the paused agents. The empty id stands for all, those added later too.
type Pauses []string

// Covers reports whether any of the agents is paused.
func (p Pauses) Covers(agents ...string) bool {
	return slices.ContainsFunc(agents, func(id string) bool { return slices.Contains(p, "") || slices.Contains(p, id) })
}

// LoadPauses returns the pauses in force.
func LoadPauses(q store.Querier) (Pauses, error) {
	return store.Values[string](q, `SELECT agent FROM pauses`)
}

// SavePauses replaces them.
func SavePauses(tx *store.Tx, p Pauses) error {
	return errors.Join(tx.Exec(`DELETE FROM pauses`),
		tx.Exec(`INSERT OR IGNORE INTO pauses SELECT value FROM json_each(?) WHERE value IS NOT NULL`, store.JSON(p)))
}
