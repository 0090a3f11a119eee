package approvals

import (
	"time"

	"countersign/channel/relay"
	"countersign/store"
)

// InState returns the oldest proposals in a state. A negative limit means all.
func InState(q store.Querier, state State, limit int) ([]Proposal, error) {
	return store.All(q, (*Proposal).fields, selectProposals+`WHERE state = ? ORDER BY number LIMIT ?`, state, limit)
}

// IDsIn returns the ids of the proposals in a state, oldest first.
func IDsIn(q store.Querier, state State) ([]string, error) {
	return store.Values[string](q, `SELECT id FROM proposals WHERE state = ? ORDER BY number`, state)
}

// OpenOf returns the proposals of a tool that are pending or under way, oldest first. approvals.max_open bounds those of each caller.
func OpenOf(q store.Querier, tool string) ([]Proposal, error) {
	return store.All(q, (*Proposal).fields, selectProposals+`WHERE state IN ('pending', 'approved', 'running') AND tool = ? ORDER BY number`, tool)
}

// Count returns how many proposals are in a state.
func Count(q store.Querier, state State) (int, error) {
	return store.Value[int](q, `SELECT count(*) FROM proposals WHERE state = ?`, state)
}

// Latest returns the newest proposals in any state, oldest first.
func Latest(q store.Querier, limit int) ([]Proposal, error) {
	return store.All(q, (*Proposal).fields,
		selectProposals+`WHERE number IN (SELECT number FROM proposals ORDER BY number DESC LIMIT ?) ORDER BY number`, limit)
}

// OfTask returns the proposals that a task has raised or waits for, oldest first.
func OfTask(q store.Querier, task string, limit int) ([]Proposal, error) {
	return store.All(q, (*Proposal).fields, selectProposals+`WHERE id IN (SELECT id FROM proposals WHERE task = ?1 AND task != ''
		UNION SELECT proposal FROM waiters WHERE task = ?1) ORDER BY number LIMIT ?2`, task, limit)
}

// Unsettled returns the newest actions that are unknown, or have failed since a time, and that nobody has dismissed.
func Unsettled(q store.Querier, since time.Time, limit int) ([]Proposal, error) {
	return store.All(q, (*Proposal).fields, selectProposals+`WHERE state IN ('failed', 'unknown') AND dismissed = ''
		AND (state = 'unknown' OR decided_at > ?) ORDER BY number DESC LIMIT ?`, since, limit)
}

// Waits sums up how long decisions have taken.
type Waits struct {
	Decided                     int
	TotalSeconds, OldestSeconds float64
}

// MeasureWaits returns how long people took over the proposals that they decided, and
// how long the oldest pending one has waited.
func MeasureWaits(q store.Querier, now time.Time) (Waits, error) {
	return store.One(q, func(w *Waits) []any { return []any{&w.Decided, &w.TotalSeconds, &w.OldestSeconds} }, `SELECT count(*), total(decided_at - created_at) / 1000,
		(SELECT coalesce(? - min(created_at), 0) / 1000.0 FROM proposals WHERE state = 'pending')
		FROM proposals WHERE state NOT IN ('pending', 'expired', 'withdrawn')`, now)
}

// Ended returns a page of the proposals that have ended, and were made and decided before
// a time. An action of unknown outcome counts as ended once it is dismissed.
func Ended(q store.Querier, before time.Time, skip, limit int) ([]string, error) {
	return store.Values[string](q, `SELECT id FROM proposals WHERE state NOT IN ('pending', 'approved', 'running')
		AND (state != 'unknown' OR dismissed != '') AND created_at < ?1 AND decided_at < ?1 ORDER BY created_at, number LIMIT ?2 OFFSET ?3`, before, limit, skip)
}

// Delete deletes a proposal that [Ended] has returned. Its record stays in the audit.
func Delete(tx *store.Tx, id string) error {
	if err := tx.Exec(`DELETE FROM proposals WHERE id = ?`, id); err != nil {
		return err
	}
	if err := tx.Exec(`DELETE FROM votes WHERE proposal = ?`, id); err != nil {
		return err
	}
	if err := relay.DeletePicture(tx, id); err != nil {
		return err
	}
	return tx.Exec(`DELETE FROM waiters WHERE proposal = ?`, id)
}

// Needs reports whether id names an open proposal, or a run or task that waits for one.
func Needs(q store.Querier, id string) (bool, error) {
	return store.Value[bool](q, `SELECT ?1 != '' AND (EXISTS (SELECT 1 FROM waiters WHERE ?1 IN (run, task))
		OR EXISTS (SELECT 1 FROM proposals WHERE state IN ('pending', 'approved', 'running') AND ?1 IN (id, run, task)))`, id)
}

// NeedsConversation reports whether the conversation waits for a proposal.
func NeedsConversation(q store.Querier, id int64) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM waiters WHERE conversation = ?)`, id)
}
