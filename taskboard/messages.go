package taskboard

import (
	"cmp"
	"math"
	"strings"
	"time"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
)

const longestComment = 10_000

// A Comment is a remark on a task.
type Comment struct {
	At time.Time `json:"at"`
	// Author is an actor, as in the audit.
	Author string `json:"author"`
	Text   string `json:"text"`
}

// AddComment adds a comment with the actor as its author.
func AddComment(tx *store.Tx, by audit.Actor, t Task, text string) error {
	if text = tx.Scrub(strings.TrimSpace(text)); text == "" || len(text) > longestComment {
		return refusal.Errorf("a comment needs text, of %d bytes at most", longestComment)
	}
	if err := tx.Exec(`INSERT INTO task_comments (task, at, author, text) VALUES (?, ?, ?, ?)`, t.ID, tx.Now, by.Name, text); err != nil {
		return err
	}
	return record(tx, by, t, "commented")
}

// Comments returns a task's newest comments, oldest first.
func Comments(q store.Querier, id string, limit int) ([]Comment, error) {
	return store.All(q, func(c *Comment) []any { return []any{&c.At, &c.Author, &c.Text} }, `SELECT at, author, text FROM
		(SELECT * FROM task_comments WHERE task = ? ORDER BY id DESC LIMIT ?) ORDER BY id`, id, limit)
}

// A Message is what one agent has said to another: a task or question, or its result.
type Message struct {
	ID int64     `json:"id"`
	At time.Time `json:"at"`
	// From is the agent whose run said it, whatever the text claims.
	From string `json:"from"`
	To   string `json:"to"`
	Task string `json:"task"`
	Text string `json:"text"`
}

func (m *Message) fields() []any { return []any{&m.ID, &m.At, &m.From, &m.To, &m.Task, &m.Text} }

// AddMessage stores a message between agents.
func AddMessage(tx *store.Tx, m Message) error {
	return tx.Exec(`INSERT INTO agent_messages (at, sender, recipient, task, text) VALUES (?, ?, ?, ?, ?)`, tx.Now, m.From, m.To, m.Task, tx.Scrub(m.Text))
}

// A MessageFilter picks messages. Empty fields pick all.
type MessageFilter struct {
	// Agent and Other each take part, in either direction.
	Agent, Other string
	// Search is any text. A message must have each of its words.
	Search string
	// Before picks those with a lower id.
	Before int64
}

// Messages returns the newest messages between agents.
func Messages(q store.Querier, f MessageFilter, limit int) ([]Message, error) {
	const query = `SELECT id, at, sender, recipient, task, text FROM agent_messages
		WHERE ?1 IN ('', sender, recipient) AND ?2 IN ('', sender, recipient) AND id < ?4 `
	before := cmp.Or(f.Before, math.MaxInt64)
	var phrases []string
	for word := range strings.FieldsSeq(strings.ReplaceAll(f.Search, "\x00", " ")) {
		// Quoted, nothing in a word is FTS5 syntax.
		phrases = append(phrases, `"`+strings.ReplaceAll(word, `"`, `""`)+`"`)
	}
	if len(phrases) == 0 {
		return store.All(q, (*Message).fields, query+`ORDER BY id DESC LIMIT ?3`, f.Agent, f.Other, limit, before)
	}
	return store.All(q, (*Message).fields, query+`AND id IN (SELECT rowid FROM agent_messages_text(?5)) ORDER BY id DESC LIMIT ?3`,
		f.Agent, f.Other, limit, before, strings.Join(phrases, " "))
}
