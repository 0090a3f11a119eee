package journal

import (
	"cmp"
	"slices"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/model"
	"countersign/store"
)

// An Input is something that waits for a run: a person's message, a task, or the
// outcome of what the agent was waiting for.
type Input struct {
	ID           int64
	Conversation int64
	Task         string
	// ParentRun is the run that led to this, if any.
	ParentRun string
	Text      string
	// Trigger is how cards describe the work: a task's title, or a message's start.
	Trigger   string
	Files     []channel.Attachment
	Images    []model.Image
	CreatedAt time.Time
	// Source is where foreign text in it came from, if there is any.
	Source string
	// Author is the actor whose comment or answer it brings, if it brings one.
	Author string
	// A Passive input starts no run. The next run reads it along with its own input.
	Passive bool
	// News is an outcome or other data, which no person has written. It reaches the model as a tool's result.
	News bool
}

const inputColumns = `id, conversation, task, parent_run, text, occasion, files, images, created_at, source, news`

func (in *Input) fields() []any {
	return []any{&in.ID, &in.Conversation, &in.Task, &in.ParentRun, &in.Text, &in.Trigger, store.JSON(&in.Files), store.JSON(&in.Images), &in.CreatedAt, &in.Source, &in.News}
}

// Queue adds an input to its conversation.
func Queue(tx *store.Tx, in Input) error {
	if err := keepImages(tx, in.Conversation, in.Images); err != nil {
		return err
	}
	if err := tx.Exec(`UPDATE conversations SET active_at = ? WHERE id = ?`, tx.Now, in.Conversation); err != nil {
		return err
	}
	return tx.Exec(`INSERT INTO inputs (conversation, agent, task, parent_run, text, occasion, files, created_at, passive, source, images, author, news)
		VALUES (?1, (SELECT agent FROM conversations WHERE id = ?1), ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)`,
		in.Conversation, in.Task, in.ParentRun, tx.Scrub(in.Text), in.Trigger, store.JSON(in.Files), cmp.Or(in.CreatedAt, tx.Now), in.Passive, in.Source, store.JSON(in.Images), in.Author, in.News)
}

// WithdrawWordsOf takes what an actor wrote out of the inputs that no run has read yet. The
// inputs stay, as a task may wait for them.
func WithdrawWordsOf(tx *store.Tx, actor string) error {
	return tx.Exec(`UPDATE inputs SET author = '', text = '[Countersign] A comment or an answer was withdrawn, as its author has been removed.'
		WHERE author = ? AND run = 0`, actor)
}

// CountQueued returns how many inputs wait in a conversation.
func CountQueued(q store.Querier, conversation int64) (int, error) {
	return store.Value[int](q, `SELECT count(*) FROM inputs WHERE conversation = ? AND run = 0 AND NOT passive`, conversation)
}

// TaskHasInputs reports whether the task has an input that no run has taken yet.
func TaskHasInputs(q store.Querier, task string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM inputs WHERE task = ? AND task != '' AND run = 0)`, task)
}

// ShelveTaskInputs detaches a task's waiting inputs from it and makes them passive, so that they start no run.
func ShelveTaskInputs(tx *store.Tx, task string) error {
	return tx.Exec(`UPDATE inputs SET passive = 1, task = '' WHERE task = ? AND task != '' AND run = 0`, task)
}

// deleteMessages matches the inputs that are messages from people, and that no run has taken.
const deleteMessages = `DELETE FROM inputs WHERE run = 0 AND task = '' AND parent_run = '' AND NOT passive `

// DropMessages deletes the messages from people that wait in the conversations, and counts them.
func DropMessages(tx *store.Tx, conversations []int64) (int, error) {
	dropped, err := store.Values[int64](tx, deleteMessages+`AND conversation IN (SELECT value FROM json_each(?)) RETURNING id`, store.JSON(conversations))
	return len(dropped), err
}

// DropAllMessages is [DropMessages] for every conversation.
func DropAllMessages(tx *store.Tx) (int, error) {
	dropped, err := store.Values[int64](tx, deleteMessages+`RETURNING id`)
	return len(dropped), err
}

// A Turn is a conversation that has inputs and no run.
type Turn struct {
	Conversation int64
	Agent        string
	// OnlyTasks means that no chat waits there.
	OnlyTasks bool
}

// Turns returns the conversations that wait for a run, the longest waiting first.
func Turns(q store.Querier) ([]Turn, error) {
	return store.All(q, func(t *Turn) []any { return []any{&t.Conversation, &t.Agent, &t.OnlyTasks} }, `SELECT conversation, agent, min(task != '') FROM inputs
		WHERE NOT passive AND conversation NOT IN (SELECT conversation FROM runs WHERE state = 'running') GROUP BY conversation ORDER BY min(id)`)
}

// Busy reports whether a run works in the conversation.
func Busy(q store.Querier, conversation int64) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM runs WHERE conversation = ? AND state = 'running')`, conversation)
}

// NextInput returns the conversation's oldest input.
func NextInput(q store.Querier, conversation int64) (Input, error) {
	return store.One(q, (*Input).fields, `SELECT `+inputColumns+` FROM inputs WHERE conversation = ? AND NOT passive ORDER BY id LIMIT 1`, conversation)
}

// TakeInputs gives a new run all that waits in its conversation for the same task, or
// for none. A run serves one task, so that its answer is that task's result.
func TakeInputs(tx *store.Tx, r Run) ([]Input, error) {
	inputs, err := store.All(tx, (*Input).fields, `UPDATE inputs SET run = ? WHERE conversation = ? AND (task = ? OR passive)
		RETURNING `+inputColumns, r.Number, r.Conversation, r.Task)
	slices.SortFunc(inputs, func(a, b Input) int { return cmp.Compare(a.ID, b.ID) })
	return inputs, err
}

// InputsOf returns the inputs that a run has taken and not yet made messages of.
func InputsOf(q store.Querier, r Run) ([]Input, error) {
	return store.All(q, (*Input).fields, `SELECT `+inputColumns+` FROM inputs WHERE conversation = ? AND run = ? ORDER BY id`, r.Conversation, r.Number)
}

// DropInputsOf forgets a run's inputs, once they are messages.
func DropInputsOf(tx *store.Tx, r Run) error {
	return tx.Exec(`DELETE FROM inputs WHERE conversation = ? AND run = ?`, r.Conversation, r.Number)
}

// CountInputs returns how many inputs wait for a run.
func CountInputs(q store.Querier) (int, error) {
	return store.Value[int](q, `SELECT count(*) FROM inputs WHERE NOT passive`)
}

// An Entry is one stored message, with notes for the engine that are never sent to a model.
type Entry struct {
	Run int64 `json:"-"`
	model.Message
	// TextStart is where a user message's own text begins, after the time that the engine puts first.
	TextStart int `json:"text_start,omitempty"`
	// Saving marks the step in which an agent saves what matters before a summary.
	Saving bool `json:"saving,omitempty"`
	// News marks an input that is sent as the result of a call with the message's CallID.
	News bool `json:"news,omitempty"`
}

// Speaker returns the role in which the model gets the message.
func (e Entry) Speaker() model.Role {
	if e.News {
		return model.RoleTool
	}
	return e.Role
}

// Append adds a message to the run's conversation.
func Append(tx *store.Tx, r Run, e Entry) error {
	if err := keepImages(tx, r.Conversation, e.Images); err != nil {
		return err
	}
	return tx.Exec(`INSERT INTO messages (conversation, run, role, body, created_at) VALUES (?, ?, ?, ?, ?)`,
		r.Conversation, r.Number, e.Role, store.JSON(e), tx.Now)
}

// History returns a conversation's messages from one run to another, both included.
func History(q store.Querier, conversation, firstRun, lastRun int64) ([]Entry, error) {
	return store.All(q, func(e *Entry) []any { return []any{&e.Run, store.JSON(e)} },
		`SELECT run, body FROM messages WHERE conversation = ? AND run BETWEEN ? AND ? ORDER BY run, id`, conversation, firstRun, lastRun)
}

// LastHeard returns when the conversation last gained a message or an input, or zero.
func LastHeard(q store.Querier, conversation int64) (time.Time, error) {
	return store.Value[time.Time](q, `SELECT max(coalesce((SELECT max(created_at) FROM inputs WHERE conversation = ?1), 0),
		coalesce((SELECT created_at FROM messages WHERE conversation = ?1 ORDER BY run DESC, id DESC LIMIT 1), 0))`, conversation)
}

// LastRunIn returns the id of the conversation's latest run that has a message, or "".
func LastRunIn(q store.Querier, conversation int64) (string, error) {
	return store.Value[string](q, `SELECT coalesce('r' || max(run), '') FROM messages WHERE conversation = ?`, conversation)
}

// keptImages is per conversation. A request shows fewer.
const keptImages = 32

// keepImages stores the images that carry their bytes, and deletes the oldest beyond keptImages.
func keepImages(tx *store.Tx, conversation int64, images []model.Image) error {
	for _, image := range images {
		if image.Data == nil {
			continue
		}
		if err := tx.Exec(`INSERT OR IGNORE INTO images (conversation, id, data) VALUES (?, ?, ?)`, conversation, image.ID, image.Data); err != nil {
			return err
		}
		err := tx.Exec(`DELETE FROM images WHERE number IN (SELECT number FROM images WHERE conversation = ? ORDER BY number DESC LIMIT -1 OFFSET ?)`,
			conversation, keptImages)
		if err != nil {
			return err
		}
	}
	return nil
}

// ImageData returns an image's bytes, unless they are no longer kept.
func ImageData(q store.Querier, conversation int64, id string) (data []byte, kept bool, err error) {
	return store.Maybe(q, store.Column[[]byte], `SELECT data FROM images WHERE conversation = ? AND id = ?`, conversation, id)
}

// DropImages forgets the bytes of images that will not be shown again.
func DropImages(tx *store.Tx, conversation int64, images []model.Image) error {
	for _, image := range images {
		if err := tx.Exec(`DELETE FROM images WHERE conversation = ? AND id = ?`, conversation, image.ID); err != nil {
			return err
		}
	}
	return nil
}

// maxAttachments is per answer.
const maxAttachments = 10

// RoomForAttachments returns how many more files the conversation's next answer can carry.
func RoomForAttachments(q store.Querier, conversation int64) (int, error) {
	attached, err := store.Value[int](q, `SELECT count(*) FROM attachments WHERE conversation = ?`, conversation)
	return max(0, maxAttachments-attached), err
}

// Attach keeps files for the conversation's next answer. It keeps none, and reports false,
// if that has no room for them all.
func Attach(tx *store.Tx, conversation int64, files []relay.File) (bool, error) {
	if len(files) == 0 {
		return true, nil
	}
	room, err := RoomForAttachments(tx, conversation)
	if err != nil || room < len(files) {
		return false, err
	}
	for _, f := range files {
		err := tx.Exec(`INSERT INTO attachments (conversation, name, file, size, data) VALUES (?, ?, ?, ?, x'')`,
			conversation, f.Name, f.ID, f.Size)
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// TakeAttachments returns the files kept for the conversation's answer, and forgets them.
func TakeAttachments(tx *store.Tx, conversation int64) ([]relay.File, error) {
	files, err := store.All(tx, func(f *relay.File) []any { return []any{&f.Name, &f.ID, &f.Size, &f.Data} },
		`DELETE FROM attachments WHERE conversation = ? RETURNING name, file, size, data`, conversation)
	slices.SortFunc(files, func(a, b relay.File) int { return cmp.Compare(a.Name, b.Name) })
	return files, err
}

// AttachedFiles returns the ids of the stored files that wait for an answer.
func AttachedFiles(q store.Querier) ([]string, error) {
	return store.Values[string](q, `SELECT file FROM attachments`)
}
