package taskboard

import (
	"errors"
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

// AddComment adds a comment by the stamp's actor.
func AddComment(tx *store.Tx, by audit.Actor, t Task, text string) error {
	if text = tx.Scrub(strings.TrimSpace(text)); text == "" || len(text) > longestComment {
		return refusal.Errorf("a comment needs text, of %d bytes at most", longestComment)
	}
	return errors.Join(
		tx.Exec(`INSERT INTO task_comments (task, at, author, text) VALUES (?, ?, ?, ?)`, t.ID, tx.Now, by.Name, text),
		record(tx, by, t, "commented"))
}

// Comments returns a task's newest comments, oldest first.
func Comments(q store.Querier, id string, limit int) ([]Comment, error) {
	return store.All(q, func(c *Comment) []any { return []any{&c.At, &c.Author, &c.Text} }, `SELECT at, author, text FROM
		(SELECT * FROM task_comments WHERE task = ? ORDER BY id DESC LIMIT ?) ORDER BY id`, id, limit)
}
