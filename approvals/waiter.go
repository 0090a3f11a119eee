package approvals

import (
	"countersign/store"
	"countersign/store/audit"
)

// A Waiter is a conversation that is woken with a proposal's outcome, or else a task that has made the call itself.
type Waiter struct {
	Conversation int64
	Task, Run    string
}

func addWaiter(tx *store.Tx, id string, w Waiter) error {
	return tx.Exec(`INSERT OR REPLACE INTO waiters SELECT ?1, ?2, ?3, ?4 WHERE ?2 OR ?3 != ''`, id, w.Conversation, w.Task, w.Run)
}

// TakeWaiters returns those who wait for the proposal, and forgets them, so that each
// is woken once.
func TakeWaiters(tx *store.Tx, id string) ([]Waiter, error) {
	return store.All(tx, func(w *Waiter) []any { return []any{&w.Conversation, &w.Task, &w.Run} },
		`DELETE FROM waiters WHERE proposal = ? RETURNING conversation, task, run`, id)
}

// ChatWaiters returns the conversation's runs that wait for a proposal and serve no task.
func ChatWaiters(q store.Querier, conversation int64) ([]Waiter, error) {
	return store.All(q, func(w *Waiter) []any { return []any{&w.Conversation, &w.Run} },
		`SELECT DISTINCT conversation, run FROM waiters WHERE task = '' AND conversation = ?`, conversation)
}

// WaitingConversations returns those that wait for a proposal.
func WaitingConversations(q store.Querier, id string) ([]int64, error) {
	return store.Values[int64](q, `SELECT DISTINCT conversation FROM waiters WHERE proposal = ? AND conversation != 0`, id)
}

// AwaitedBy returns the ids of the open proposals that a run waits for, oldest first.
func AwaitedBy(q store.Querier, run string) ([]string, error) {
	return store.Values[string](q, `SELECT id FROM proposals WHERE state IN ('pending', 'approved', 'running')
		AND id IN (SELECT proposal FROM waiters WHERE task = '' AND run = ?) ORDER BY number`, run)
}

// An Abandoned proposal is one that a conversation has stopped waiting for.
type Abandoned struct {
	ID           string
	Conversation int64
	// Withdrawn is false if another still waits for it.
	Withdrawn bool
}

// Abandon removes the waiters of w's task, or of w's run if it has no task, and withdraws each
// proposal that nobody else waits for. A running proposal keeps its waiter, who must still
// learn the outcome.
func (s *Service) Abandon(tx *store.Tx, by audit.Actor, w Waiter, reason string) ([]Abandoned, error) {
	left, err := store.All(tx, func(a *Abandoned) []any { return []any{&a.ID, &a.Conversation} }, `DELETE FROM waiters
		WHERE task = ?1 AND (?1 != '' OR run = ?2) AND proposal NOT IN (SELECT id FROM proposals WHERE state = 'running')
		RETURNING proposal, conversation`, w.Task, w.Run)
	if err != nil {
		return nil, err
	}
	for i, a := range left {
		left[i].Withdrawn, err = tx.Changed(`UPDATE proposals SET state = 'withdrawn', reason = ?, decided_at = ?
			WHERE id = ?3 AND state IN ('pending', 'approved') AND NOT EXISTS (SELECT 1 FROM waiters WHERE proposal = ?3)`, reason, tx.Now, a.ID)
		if err == nil && left[i].Withdrawn {
			_, err = s.announce(tx, by, a.ID, audit.Detail{"reason": reason})
		}
		if err != nil {
			return nil, err
		}
	}
	return left, nil
}

// RunningFor returns the ids of the running proposals that a conversation waits for, oldest first.
func RunningFor(q store.Querier, conversation int64) ([]string, error) {
	return store.Values[string](q, `SELECT id FROM proposals WHERE state = 'running'
		AND EXISTS (SELECT 1 FROM waiters WHERE proposal = proposals.id AND conversation = ?) ORDER BY number`, conversation)
}
