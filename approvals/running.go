package approvals

import (
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"
)

// worthWatching is the time limit above which a card says that its call is running.
const worthWatching = time.Minute

// SetTimeLimit records how long a runbook that has just started may run.
func (s *Service) SetTimeLimit(tx *store.Tx, id string, limit time.Duration) error {
	err := tx.Exec(`UPDATE proposals SET facts = json_set(facts, '$.time_limit_ns', ?) WHERE id = ?`, int64(limit), id)
	if err != nil || limit <= worthWatching {
		return err
	}
	return s.Refresh(tx, id)
}

// ShowRunning brings the cards of a call up to date, if that is still running and they do not say so yet.
func (s *Service) ShowRunning(tx *store.Tx, id string) error {
	p, err := Get(tx, id)
	if err != nil || p.State != Running || p.Facts.TimeLimit > worthWatching {
		return err
	}
	return s.Refresh(tx, id)
}

// TailOrKill returns the line that tells people what they can do about a running runbook.
func TailOrKill(id string) channel.Block {
	return relay.Line(relay.Command("tail "+id), " shows its output, and ", relay.Command("kill "+id), " ends it.")
}

// SetOwner records that a proposal comes from a person's direct chat.
func SetOwner(tx *store.Tx, id, person string) error {
	return tx.Exec(`UPDATE proposals SET facts = json_set(facts, '$.owner', ?) WHERE id = ?`, person, id)
}

// IDsOfRun returns the proposals that a run has staged, oldest first.
func IDsOfRun(q store.Querier, run string) ([]string, error) {
	return store.Values[string](q, `SELECT id FROM proposals INDEXED BY proposals_by_run WHERE run = ? AND run != '' ORDER BY number`, run)
}
