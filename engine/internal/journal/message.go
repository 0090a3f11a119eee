package journal

import (
	"cmp"
	"slices"

	"countersign/channel"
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

// maxAttachments is per answer.
const maxAttachments = 10

// Attach keeps a file for the conversation's next answer, and reports false if that has
// too many already.
func Attach(tx *store.Tx, conversation int64, f channel.File) (bool, error) {
	return tx.Changed(`INSERT INTO attachments (conversation, name, data) SELECT ?1, ?2, coalesce(?3, x'')
		WHERE (SELECT count(*) FROM attachments WHERE conversation = ?1) < ?4`, conversation, f.Name, []byte(tx.Scrub(string(f.Data))), maxAttachments)
}

// TakeAttachments returns the files kept for the conversation's answer, and forgets them.
func TakeAttachments(tx *store.Tx, conversation int64) ([]channel.File, error) {
	files, err := store.All(tx, func(f *channel.File) []any { return []any{&f.Name, &f.Data} },
		`DELETE FROM attachments WHERE conversation = ? RETURNING name, data`, conversation)
	slices.SortFunc(files, func(a, b channel.File) int { return cmp.Compare(a.Name, b.Name) })
	return files, err
}

// LastRunIn returns the id of the conversation's latest run that has a message, or "".
func LastRunIn(q store.Querier, conversation int64) (string, error) {
	return store.Value[string](q, `SELECT coalesce('r' || max(run), '') FROM messages WHERE conversation = ?`, conversation)
}
