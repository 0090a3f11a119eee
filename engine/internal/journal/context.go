package journal

import (
	"countersign/channel"
	"countersign/store"
)

// MarkShown records that a conversation is shown a message of its chat, or some work in a certain state. It
// reports whether that is the first time.
func MarkShown(tx *store.Tx, conversation int64, item string) (bool, error) {
	return tx.Changed(`INSERT OR IGNORE INTO context_shown VALUES (?, ?)`, conversation, item)
}

// WasShown reports whether [MarkShown] has been called with the item.
func WasShown(q store.Querier, conversation int64, item string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM context_shown WHERE conversation = ? AND item = ?)`, conversation, item)
}

// SetInputText replaces the text of an input that a run has taken, once its thread has been read.
func SetInputText(tx *store.Tx, in Input) error {
	return tx.Exec(`UPDATE inputs SET text = ?, source = ?, files = ?, in_thread = 0 WHERE id = ?`, tx.Scrub(in.Text), in.Source, store.JSON(in.Files), in.ID)
}

// mostSteps limits the messages that [StepsOf] returns.
const mostSteps = 60

// StepsOf returns the last messages of a run, and of those before it in its conversation that did the same work. They are oldest first.
func StepsOf(q store.Querier, r Run) ([]Entry, error) {
	return store.All(q, func(e *Entry) []any { return []any{&e.Run, store.JSON(e)} }, `SELECT run, body FROM
		(SELECT run, body, id FROM messages WHERE conversation = ?1 AND run <= ?2
			AND run IN (SELECT ?3 UNION SELECT number FROM runs WHERE root = ?4 AND root != '') ORDER BY run DESC, id DESC LIMIT ?5)
		ORDER BY run, id`, r.Conversation, r.Number, RootNumber(r), r.Root, mostSteps)
}

// NameReport records the post in its chat that a conversation has been told of, and not shown.
func NameReport(tx *store.Tx, conversation int64, ref channel.Ref) error {
	return tx.Exec(`UPDATE conversations SET named_report = ? WHERE id = ?`, store.JSON(ref), conversation)
}

// NamedReport returns what [NameReport] recorded last, if anything.
func NamedReport(q store.Querier, conversation int64) (channel.Ref, bool, error) {
	return store.Maybe(q, func(ref *channel.Ref) []any { return []any{store.JSON(ref)} },
		`SELECT named_report FROM conversations WHERE id = ? AND named_report != ''`, conversation)
}
