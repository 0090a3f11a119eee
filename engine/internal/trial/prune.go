package trial

import "countersign/store"

// NeedsRun reports whether the run is an agent's last trial, which its activation cites.
func NeedsRun(q store.Querier, id string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM trials mine WHERE run = CAST(substr(?, 2) AS INTEGER)
		AND run = (SELECT max(run) FROM trials WHERE agent = mine.agent AND report != ''))`, id)
}
