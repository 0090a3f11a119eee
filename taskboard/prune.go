package taskboard

import (
	"time"

	"countersign/store"
)

// Finished returns a page of the tasks that ended before a time.
func Finished(q store.Querier, before time.Time, skip, limit int) ([]string, error) {
	return store.Values[string](q, `SELECT id FROM tasks WHERE finished_at > 0 AND finished_at < ? ORDER BY finished_at, number LIMIT ? OFFSET ?`, before, limit, skip)
}

// Delete deletes a task that [Finished] has returned, unless the board still needs it:
//   - a file has defined it, and would otherwise run again;
//   - it is the parent or a blocker of a task that is kept;
//   - a message between agents quotes it, and needs its record of foreign text;
//   - it is part of work that is open, or ended since the time.
func Delete(tx *store.Tx, id string, before time.Time) (bool, error) {
	return tx.Changed(`WITH RECURSIVE above (id) AS (SELECT ?1 UNION SELECT parent FROM above CROSS JOIN tasks USING (id))
		DELETE FROM tasks WHERE id = ?1
		AND NOT EXISTS (SELECT 1 FROM task_files WHERE id = ?1)
		AND NOT EXISTS (SELECT 1 FROM tasks WHERE parent = ?1 AND parent != '')
		AND NOT EXISTS (SELECT 1 FROM task_blockers WHERE blocker = ?1)
		AND NOT EXISTS (SELECT 1 FROM agent_messages WHERE task = ?1)
		AND NOT EXISTS (SELECT 1 FROM above CROSS JOIN tasks USING (id) WHERE kind != 'recurring' AND finished_at NOT BETWEEN 1 AND ?2)
		AND NOT EXISTS (SELECT 1 FROM tasks other INDEXED BY tasks_by_root_run
			WHERE other.root_run = tasks.root_run AND other.root_run != '' AND other.finished_at = 0)`, id, before)
}

// DeleteMessages deletes up to limit messages between agents from before a time, and counts them.
func DeleteMessages(tx *store.Tx, before time.Time, limit int) (int, error) {
	gone, err := store.Values[int64](tx, `DELETE FROM agent_messages WHERE id IN (SELECT id FROM agent_messages WHERE at < ?
		AND NOT EXISTS (SELECT 1 FROM tasks WHERE tasks.id = task AND finished_at = 0) LIMIT ?) RETURNING id`, before, limit)
	return len(gone), err
}

// IsOpen reports whether id is that of a task that has not ended.
func IsOpen(q store.Querier, id string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM tasks WHERE id = ? AND finished_at = 0)`, id)
}

// NeedsConversation reports whether an open task's result will wake the conversation.
func NeedsConversation(q store.Querier, id int64) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM tasks INDEXED BY tasks_by_asker
		WHERE origin ->> '$.asked_by.conversation' = ? AND finished_at = 0)`, id)
}

// NeedsRun reports whether the run has led to a task that is kept, and so can be reopened.
func NeedsRun(q store.Querier, id string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM tasks INDEXED BY tasks_by_asking_run WHERE origin ->> '$.asked_by.run' = ?1)
		OR EXISTS (SELECT 1 FROM tasks WHERE root_run = ?1 AND root_run != '')`, id)
}

// HasOpenFrom reports whether a task that the run has made is open.
func HasOpenFrom(q store.Querier, run string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM tasks INDEXED BY tasks_by_asking_run
		WHERE origin ->> '$.asked_by.run' = ? AND finished_at = 0)`, run)
}

// NeedsProposal reports whether the task that runs the proposal is kept.
func NeedsProposal(q store.Querier, id string) (bool, error) {
	_, kept, err := FollowUp(q, id)
	return kept, err
}
