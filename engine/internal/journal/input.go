package journal

import (
	"cmp"
	"slices"
	"time"

	"countersign/channel"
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
	// A Passive input starts no run. The next run reads it along with its own input, or with a Task the next run of that.
	Passive bool
	// News is an outcome or other data, which no person has written. It reaches the model as a tool's result.
	News bool
	// Supersedes means that an answer which was written without it is not posted. That holds for a
	// comment, and for what completes the message that is being answered.
	Supersedes bool
	// InThread means that a person wrote it in a thread, which the run reads first.
	InThread bool
}

const inputColumns = `id, conversation, task, parent_run, text, occasion, files, images, created_at, source, news, in_thread`

func (in *Input) fields() []any {
	return []any{&in.ID, &in.Conversation, &in.Task, &in.ParentRun, &in.Text, &in.Trigger, store.JSON(&in.Files), store.JSON(&in.Images), &in.CreatedAt, &in.Source, &in.News, &in.InThread}
}

// Queue adds an input to its conversation.
func Queue(tx *store.Tx, in Input) error {
	if err := keepImages(tx, in.Conversation, in.Images); err != nil {
		return err
	}
	if err := tx.Exec(`UPDATE conversations SET active_at = ? WHERE id = ?`, tx.Now, in.Conversation); err != nil {
		return err
	}
	return tx.Exec(`INSERT INTO inputs (conversation, agent, task, parent_run, text, occasion, files, created_at, passive, source, images, author, news, supersedes, in_thread)
		VALUES (?1, (SELECT agent FROM conversations WHERE id = ?1), ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14)`,
		in.Conversation, in.Task, in.ParentRun, tx.Scrub(in.Text), in.Trigger, store.JSON(in.Files), cmp.Or(in.CreatedAt, tx.Now), in.Passive, in.Source, store.JSON(in.Images), in.Author, in.News,
		in.Supersedes, in.InThread)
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

// TaskHasInputs reports whether the task has an input that will start a run.
func TaskHasInputs(q store.Querier, task string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM inputs WHERE task = ? AND task != '' AND run = 0 AND NOT passive)`, task)
}

// ShelveTaskInputs detaches a task's waiting inputs from it and makes them passive, so that they start no run. Its unread
// comments are dropped: other work must not act on them, and a reopened task has them in its brief.
func ShelveTaskInputs(tx *store.Tx, task string) error {
	if err := tx.Exec(`DELETE FROM inputs WHERE task = ? AND task != '' AND run = 0 AND passive`, task); err != nil {
		return err
	}
	return tx.Exec(`UPDATE inputs SET passive = 1, task = '' WHERE task = ? AND task != '' AND run = 0`, task)
}

const (
	// isMessage matches the inputs that are messages from people.
	isMessage      = `(task = '' AND parent_run = '' AND NOT passive)`
	deleteMessages = `DELETE FROM inputs WHERE run = 0 AND ` + isMessage + ` `
)

// DropMessages deletes the messages from people that wait in the conversations, and counts them.
func DropMessages(tx *store.Tx, conversations []int64) (int, error) {
	dropped, err := store.Values[int64](tx, deleteMessages+`AND conversation IN (SELECT value FROM json_each(?)) RETURNING conversation`, store.JSON(conversations))
	if err != nil || len(dropped) == 0 {
		return 0, err
	}
	// The context that came with them has not been shown after all.
	return len(dropped), tx.Exec(`DELETE FROM context_shown WHERE conversation IN (SELECT value FROM json_each(?)) AND item GLOB 'message *'`, store.JSON(dropped))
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
	return take(tx, `UPDATE inputs SET run = ? WHERE conversation = ? AND (task = ? OR passive AND task = '')`, r.Number, r.Conversation, r.Task)
}

func take(tx *store.Tx, update string, args ...any) ([]Input, error) {
	inputs, err := store.All(tx, (*Input).fields, update+` RETURNING `+inputColumns, args...)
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
