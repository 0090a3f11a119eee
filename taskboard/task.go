// Package taskboard keeps the work that waits, runs and has ended.
//
// A task is claimed by a compare-and-set, so it has one holder at a time, and it is not
// done while it waits for anything. Every change of status commits with its audit row.
package taskboard

import (
	"cmp"
	"embed"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/channel/words"
	"countersign/store"
	"countersign/store/audit"
)

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

// Topic is woken when a task may be ready to be claimed.
const Topic store.Topic = "taskboard"

const (
	titleLength = 60
	// recentlyFinished is how long a task that has ended stays in the default listings.
	recentlyFinished = 24 * time.Hour
)

// A Status is where a task stands.
type Status string

// The statuses.
const (
	Todo       Status = "todo"
	InProgress Status = "in_progress"
	Done       Status = "done"
	Failed     Status = "failed"
	Canceled   Status = "canceled"
)

// Ended reports whether nothing more will happen to a task in this status.
func (s Status) Ended() bool { return s == Done || s == Failed || s == Canceled }

// A Kind says who carries a task out.
type Kind string

// The kinds of task.
const (
	// Work is for an agent.
	Work Kind = "work"
	// Action runs an approved call, without a model.
	Action Kind = "action"
)

// A Task is one piece of work.
type Task struct {
	ID       string `json:"id"`
	Kind     Kind   `json:"kind"`
	Title    string `json:"title"`
	Text     string `json:"text"`
	Assignee string `json:"assignee"`
	Status   Status `json:"status"`
	// Requester is the person who asked for it, if any.
	Requester string               `json:"requester"`
	ReportTo  relay.Address        `json:"-"`
	Files     []channel.Attachment `json:"-"`
	Parent    string               `json:"parent"`
	Root      string               `json:"root"`
	// Proposal is the call that an [Action] runs.
	Proposal string `json:"proposal,omitempty"`
	// WaitingFor lists the ids of what must end before the task can.
	WaitingFor []string  `json:"waiting_for"`
	Result     string    `json:"result"`
	Claim      string    `json:"-"`
	CreatedAt  time.Time `json:"created_at"`
	UpdatedAt  time.Time `json:"updated_at"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
}

const selectTasks = `SELECT id, kind, title, text, assignee, status, requester, report_to, files, parent, root, proposal,
	(SELECT json_group_array(subject) FROM task_waits WHERE task = tasks.id), result, claim, created_at, updated_at, finished_at
	FROM tasks `

func (t *Task) fields() []any {
	return []any{
		&t.ID, &t.Kind, &t.Title, &t.Text, &t.Assignee, &t.Status, &t.Requester, store.JSON(&t.ReportTo), store.JSON(&t.Files),
		&t.Parent, &t.Root, &t.Proposal, store.JSON(&t.WaitingFor), &t.Result, &t.Claim, &t.CreatedAt, &t.UpdatedAt, &t.FinishedAt,
	}
}

// Create adds a task that is ready now. Its title is the start of its text, unless given.
func Create(tx *store.Tx, by audit.Stamp, t Task) (Task, error) {
	id, err := store.Value[string](tx, `SELECT 't' || (coalesce(max(seq), 0) + 1) FROM sqlite_sequence WHERE name = 'tasks'`)
	if err != nil {
		return t, err
	}
	t.ID, t.Root, t.Status, t.Text = id, id, Todo, tx.Scrub(t.Text)
	t.Title = words.Line(cmp.Or(tx.Scrub(t.Title), t.Text), titleLength)
	if t.Parent != "" {
		if t.Root, err = store.Value[string](tx, `SELECT root FROM tasks WHERE id = ?`, t.Parent); err != nil {
			return t, err
		}
	}
	err = tx.Exec(`INSERT INTO tasks (id, kind, title, text, files, assignee, status, requester, report_to, parent, root, proposal,
		created_at, updated_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		t.ID, t.Kind, t.Title, t.Text, store.JSON(t.Files), t.Assignee, t.Status, t.Requester, store.JSON(t.ReportTo),
		t.Parent, t.Root, t.Proposal, tx.Now, tx.Now)
	if err != nil {
		return t, err
	}
	tx.Wake(Topic)
	return t, audit.Append(tx, by, "task.created", t.ID, audit.Detail{"title": t.Title, "assignee": t.Assignee, "parent": t.Parent, "root": t.Root})
}

// Get returns a task. An unknown id is a [words.Refusal].
func Get(q store.Querier, id string) (Task, error) {
	t, found, err := store.Maybe(q, (*Task).fields, selectTasks+`WHERE id IN (?1, 't' || ?1) ORDER BY id != ?1`, strings.ToLower(id))
	if err == nil && !found {
		err = words.Refuse("there is no task %q; the list of tasks shows the ids", words.Line(id, 60))
	}
	return t, err
}

// Current returns the open tasks and then those that ended recently, newest first.
func Current(q store.Querier, limit int) ([]Task, error) {
	open, err := store.All(q, (*Task).fields, selectTasks+`WHERE finished_at = 0 ORDER BY number DESC LIMIT ?`, limit)
	if err != nil {
		return nil, err
	}
	ended, err := store.All(q, (*Task).fields, selectTasks+`WHERE finished_at > ? ORDER BY finished_at DESC LIMIT ?`,
		time.Now().Add(-recentlyFinished), limit-len(open))
	return append(open, ended...), err
}

// Latest returns the newest tasks of any status.
func Latest(q store.Querier, limit int) ([]Task, error) {
	return store.All(q, (*Task).fields, selectTasks+`ORDER BY number DESC LIMIT ?`, limit)
}

// CountOpen returns how many tasks have not ended.
func CountOpen(q store.Querier) (int, error) {
	return store.Value[int](q, `SELECT count(*) FROM tasks WHERE finished_at = 0`)
}

// FollowUp returns the task that runs an approved proposal, if it has one.
func FollowUp(q store.Querier, proposal string) (Task, bool, error) {
	return store.Maybe(q, (*Task).fields, selectTasks+`WHERE proposal = ? AND proposal != ''`, proposal)
}

// Standing is the task's status, and what it waits for.
func (t Task) Standing() string {
	if len(t.WaitingFor) == 0 {
		return string(t.Status)
	}
	return string(t.Status) + ", waiting for " + strings.Join(t.WaitingFor, ", ")
}
