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
	return tx.Exec(`INSERT INTO messages (conversation, run, role, body, created_at) VALUES (?, ?, ?, ?, ?)`,
		r.Conversation, r.Number, m.Role, store.JSON(m), tx.Now)
}

// History returns a conversation's messages from one run to another, both included.
func History(q store.Querier, conversation, firstRun, lastRun int64) ([]Entry, error) {
	return store.All(q, func(e *Entry) []any { return []any{&e.Run, store.JSON(&e.Message)} },
		`SELECT run, body FROM messages WHERE conversation = ? AND run BETWEEN ? AND ? ORDER BY run, id`, conversation, firstRun, lastRun)
}

// A CallState says what became of a tool call.
type CallState string

// The states of a call.
const (
	// CallRunning is committed before any call that is not a read.
	CallRunning CallState = "running"
	CallDone    CallState = "done"
	CallFailed  CallState = "failed"
	CallUnknown CallState = "unknown"
	CallStaged  CallState = "staged"
	CallRefused CallState = "refused"
	CallSkipped CallState = "skipped" // the run ended first
)

// A Call is the record of one tool call.
type Call struct {
	// Position counts the run's calls from 0. The ids that models give are not unique.
	Position int       `json:"-"`
	Tool     string    `json:"tool"`
	Summary  string    `json:"summary"`
	State    CallState `json:"state"`
	Proposal string    `json:"proposal,omitempty"`
}

func (c *Call) fields() []any { return []any{&c.Position, &c.Tool, &c.Summary, &c.State, &c.Proposal} }

// SaveCall stores a call's record.
func SaveCall(tx *store.Tx, r Run, c Call) error {
	return tx.Exec(`INSERT OR REPLACE INTO calls VALUES (?, ?, ?, ?, ?, ?)`, r.Number, c.Position, c.Tool, tx.Scrub(c.Summary), c.State, c.Proposal)
}

// Calls returns the records of a run's calls, in order.
func Calls(q store.Querier, r Run) ([]Call, error) {
	return store.All(q, (*Call).fields, `SELECT position, tool, summary, state, proposal FROM calls WHERE run = ? ORDER BY position`, r.Number)
}

// CallAt returns the record of a call that was begun, if there is one.
func CallAt(q store.Querier, r Run, position int) (Call, bool, error) {
	return store.Maybe(q, (*Call).fields, `SELECT position, tool, summary, state, proposal FROM calls WHERE run = ? AND position = ?`, r.Number, position)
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
