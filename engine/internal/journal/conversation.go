// Package journal stores conversations and runs, a row per message and per call, so
// that a run can go on from its last step after a crash.
package journal

import (
	"crypto/rand"
	"embed"

	"countersign/channel/relay"
	"countersign/store"
)

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

// A Conversation is one agent's exchange with one person in one place, or its work on
// a task that did not come from a chat.
type Conversation struct {
	ID    int64
	Agent string
	// With is the person, and for a chat also the place.
	With    relay.Address
	Key     string
	Session string
}

const selectConversations = `SELECT id, agent, person, channel, chat, direct, thread, scope, session FROM conversations `

func (c *Conversation) fields() []any {
	return []any{&c.ID, &c.Agent, &c.With.Person, &c.With.Channel, &c.With.Place.Chat, &c.With.Place.Direct, &c.With.Place.Thread, &c.Key, &c.Session}
}

// Owner returns the person whose direct chat the work comes from, or "" if it is shared.
// What a person keeps private is seen only in the conversations that they own.
func (c Conversation) Owner() string {
	if !c.With.Place.Direct {
		return ""
	}
	return c.With.Person
}

// Open returns the open conversation with that agent, address and key, and starts one
// if there is none.
func Open(tx *store.Tx, agent string, with relay.Address, key string) (Conversation, error) {
	// Only the id and the session are read, so that a message is taken even if the rest is
	// damaged. The dispatcher then tells the person.
	c := Conversation{Agent: agent, With: with, Key: key}
	_, found, err := store.Maybe(tx, func(*struct{}) []any { return []any{&c.ID, &c.Session} }, `SELECT id, session FROM conversations `+
		`WHERE person = ? AND channel = ? AND chat = ? AND thread = ? AND scope = ? AND agent = ? AND NOT closed`,
		with.Person, with.Channel, with.Place.Chat, with.Place.Thread, key, agent)
	if err != nil || found {
		return c, err
	}
	c.Session = rand.Text()
	c.ID, err = store.Value[int64](tx, `INSERT INTO conversations (agent, person, channel, chat, direct, thread, scope, session, active_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id`,
		agent, with.Person, with.Channel, with.Place.Chat, with.Place.Direct, with.Place.Thread, key, c.Session, tx.Now)
	return c, err
}

// GetConversation returns a conversation.
func GetConversation(q store.Querier, id int64) (Conversation, error) {
	return store.One(q, (*Conversation).fields, selectConversations+`WHERE id = ?`, id)
}

// ConversationOf returns the conversation of the run with that id, which is zero if there is no such run.
func ConversationOf(q store.Querier, run string) (Conversation, error) {
	c, _, err := store.Maybe(q, (*Conversation).fields,
		selectConversations+`WHERE id = (SELECT conversation FROM runs WHERE number = ?)`, runNumber(run))
	return c, err
}

// BusyAt returns the person's conversations at a place in which a run works or an input waits.
func BusyAt(q store.Querier, at relay.Address) ([]int64, error) {
	return store.Values[int64](q, `SELECT id FROM conversations WHERE person = ? AND channel = ? AND chat = ? AND thread = ?
		AND (EXISTS (SELECT 1 FROM runs WHERE conversation = conversations.id AND state = 'running')
			OR EXISTS (SELECT 1 FROM inputs WHERE conversation = conversations.id AND NOT passive))`,
		at.Person, at.Channel, at.Place.Chat, at.Place.Thread)
}

// ChatsOf returns the conversations of a person's chats that have not expired.
func ChatsOf(q store.Querier, person string) ([]Conversation, error) {
	return store.All(q, (*Conversation).fields, selectConversations+`WHERE person = ? AND scope = '' AND active_at > 0`, person)
}

// RenamePerson gives a person's conversations to another name, and forgets their choices of agent.
func RenamePerson(tx *store.Tx, from, to string) error {
	if err := tx.Exec(`DELETE FROM chat_agents WHERE person = ?`, from); err != nil {
		return err
	}
	return tx.Exec(`UPDATE conversations SET person = ? WHERE person = ?`, to, from)
}

// Shut closes a conversation, drops the inputs that wait in it, and tells its run to stop.
// It reports whether there was such a run.
func Shut(tx *store.Tx, id int64, reason string) (bool, error) {
	if err := tx.Exec(`UPDATE conversations SET closed = 1 WHERE id = ?`, id); err != nil {
		return false, err
	}
	if err := tx.Exec(`DELETE FROM inputs WHERE conversation = ? AND run = 0`, id); err != nil {
		return false, err
	}
	return tx.Changed(`UPDATE runs SET stop = ? WHERE conversation = ? AND state = 'running' AND stop = ''`, reason, id)
}

// CloseAt makes the person's next message at the place start a fresh conversation. The old
// conversations still receive the outcomes that they wait for.
func CloseAt(tx *store.Tx, at relay.Address) error {
	return tx.Exec(`UPDATE conversations SET closed = 1 WHERE person = ? AND channel = ? AND chat = ? AND thread = ? AND NOT closed`,
		at.Person, at.Channel, at.Place.Chat, at.Place.Thread)
}

// Retire is [CloseAt] for one conversation.
func Retire(tx *store.Tx, id int64) error {
	return tx.Exec(`UPDATE conversations SET closed = 1 WHERE id = ?`, id)
}

// Unexpired returns a conversation, unless retention has hidden its messages.
func Unexpired(q store.Querier, id int64) (Conversation, bool, error) {
	return store.Maybe(q, (*Conversation).fields, selectConversations+`WHERE id = ? AND active_at > 0`, id)
}

// ForeignInputWaits reports whether the conversation has an input with foreign text that no run has read yet.
func ForeignInputWaits(q store.Querier, id int64) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM inputs WHERE conversation = ? AND source != '')`, id)
}

// ResetUnreadable repairs the column types of a conversation and its runs, so that it can be read
// and closed. A chat counts as direct if that is unclear, which keeps it private.
func ResetUnreadable(tx *store.Tx, id int64) error {
	err := tx.Exec(`UPDATE conversations SET direct = direct IS NOT 0, first_run = CAST(first_run AS INTEGER), hidden = CAST(hidden AS INTEGER)
		WHERE id = ?`, id)
	if err != nil {
		return err
	}
	return tx.Exec(`UPDATE runs SET steps = CAST(steps AS INTEGER), prompt_tokens = CAST(prompt_tokens AS INTEGER),
		completion_tokens = CAST(completion_tokens AS INTEGER), cached_tokens = CAST(cached_tokens AS INTEGER), cost_known = cost_known IS 1,
		elapsed_ms = CAST(elapsed_ms AS INTEGER), started_at = CAST(started_at AS INTEGER) WHERE conversation = ? AND state = 'running'`, id)
}

// Close gives a conversation up: its run fails, and what waits in it is dropped.
func Close(tx *store.Tx, id int64, cause string) error {
	if err := tx.Exec(`UPDATE conversations SET closed = 1 WHERE id = ?`, id); err != nil {
		return err
	}
	if err := tx.Exec(`DELETE FROM inputs WHERE conversation = ?`, id); err != nil {
		return err
	}
	return tx.Exec(`UPDATE runs SET state = 'failed', cause = ?, ended_at = ? WHERE conversation = ? AND state = 'running'`, tx.Scrub(cause), tx.Now, id)
}

// TasksIn returns the tasks for which a run works or an input waits in the conversation.
func TasksIn(q store.Querier, id int64) ([]string, error) {
	return store.Values[string](q, `SELECT task FROM runs WHERE conversation = ?1 AND state = 'running' AND task != ''
		UNION SELECT task FROM inputs WHERE conversation = ?1 AND task != ''`, id)
}

// A Past stands for the messages of a conversation that the model is no longer shown.
type Past struct {
	// The summary covers the runs before FirstRun, and the first Hidden messages of that run.
	FirstRun int64
	Hidden   int
	Summary  string
}

// PastOf returns a conversation's summary and what it covers. That is zero until it has been compacted.
func PastOf(q store.Querier, conversation int64) (Past, error) {
	return store.One(q, func(p *Past) []any { return []any{&p.FirstRun, &p.Hidden, &p.Summary} },
		`SELECT first_run, hidden, summary FROM conversations WHERE id = ?`, conversation)
}

// SavePast replaces a conversation's past. The messages stay stored.
func SavePast(tx *store.Tx, conversation int64, p Past) error {
	return tx.Exec(`UPDATE conversations SET first_run = ?, hidden = ?, summary = ? WHERE id = ?`, p.FirstRun, p.Hidden, p.Summary, conversation)
}

// ChatAgent returns the agent that the person chose at the place, or else in its chat, or "".
func ChatAgent(q store.Querier, at relay.Address) (string, error) {
	agent, _, err := store.Maybe(q, store.Column[string], `SELECT agent FROM chat_agents
		WHERE person = ? AND channel = ? AND chat = ? AND thread IN (?, '') ORDER BY thread DESC`,
		at.Person, at.Channel, at.Place.Chat, at.Place.Thread)
	return agent, err
}

// SetChatAgent records the person's choice of agent at the place.
func SetChatAgent(tx *store.Tx, at relay.Address, agent string) error {
	return tx.Exec(`INSERT OR REPLACE INTO chat_agents VALUES (?, ?, ?, ?, ?)`, at.Person, at.Channel, at.Place.Chat, at.Place.Thread, agent)
}

// NotePrivate records that a conversation has read private material, with a description for people. The first one stays.
func NotePrivate(tx *store.Tx, conversation int64, what string) error {
	if what == "" {
		return nil
	}
	return tx.Exec(`UPDATE conversations SET private_material = ? WHERE id = ? AND private_material = ''`, what, conversation)
}

// PrivateMaterial returns what [NotePrivate] has recorded, or "".
func PrivateMaterial(q store.Querier, conversation int64) (string, error) {
	return store.Value[string](q, `SELECT private_material FROM conversations WHERE id = ?`, conversation)
}

// HasChosenAt reports whether the person has chosen an agent at exactly that place.
func HasChosenAt(q store.Querier, at relay.Address) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM chat_agents WHERE person = ? AND channel = ? AND chat = ? AND thread = ?)`,
		at.Person, at.Channel, at.Place.Chat, at.Place.Thread)
}
