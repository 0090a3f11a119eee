package journal

import (
	"countersign/engine/model"
	"countersign/store"
)

// An Entry is one stored message.
type Entry struct {
	Run int64
	model.Message
}

// Append adds a message to the run's conversation.
func Append(tx *store.Tx, r Run, m model.Message) error {
	if err := keepImages(tx, r.Conversation, m.Images); err != nil {
		return err
	}
	return tx.Exec(`INSERT INTO messages (conversation, run, role, body, created_at) VALUES (?, ?, ?, ?, ?)`,
		r.Conversation, r.Number, m.Role, store.JSON(m), tx.Now)
}

// History returns a conversation's messages from one run to another, both included.
func History(q store.Querier, conversation, firstRun, lastRun int64) ([]Entry, error) {
	return store.All(q, func(e *Entry) []any { return []any{&e.Run, store.JSON(&e.Message)} },
		`SELECT run, body FROM messages WHERE conversation = ? AND run BETWEEN ? AND ? ORDER BY run, id`, conversation, firstRun, lastRun)
}

// LastRunIn returns the id of the conversation's latest run that has a message, or "".
func LastRunIn(q store.Querier, conversation int64) (string, error) {
	return store.Value[string](q, `SELECT coalesce('r' || max(run), '') FROM messages WHERE conversation = ?`, conversation)
}
