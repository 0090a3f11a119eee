// Package taskboard keeps the work that waits, runs and has ended.
//
//	todo → in_progress → in_review → done     also: blocked, failed, canceled
//
// A task is claimed by a compare-and-set, so it has one holder at a time. It is not
// ready before its time or its blockers, and not done while it waits for anything.
// Every change of status commits with its audit row.
//
// This package is not part of the promised API and may change.
package taskboard

import (
	"cmp"
	"embed"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
)

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

const (
	// Topic is woken when a task may be ready for an agent or the executor.
	Topic store.Topic = "taskboard"
	// SchedulerTopic is woken when any task has changed, and so perhaps what is due next.
	SchedulerTopic store.Topic = "taskboard-clerk"
)

// Config is the [tasks] table.
type Config struct {
	// ConcurrentRuns is how many tasks agents work on at once. Chat does not count.
	ConcurrentRuns int `toml:"concurrent_runs"`
	// BudgetUSD is what a task without a budget of its own may spend, not counting the tasks below it.
	BudgetUSD float64 `toml:"budget_usd"`
}

// DefaultConfig returns the defaults. The budget covers the reservation for a full default context at an unknown
// price, which is about $2.50, and leaves some of the default daily limit to other work.
func DefaultConfig() Config { return Config{ConcurrentRuns: 8, BudgetUSD: 3} }

// Check refuses impossible values with a [*channel.SettingError].
func (c Config) Check() error {
	if c.ConcurrentRuns < 1 {
		return &channel.SettingError{Key: "concurrent_runs", Reason: "must be at least 1"}
	}
	if !isBudget(c.BudgetUSD) {
		return &channel.SettingError{Key: "budget_usd", Reason: "must be dollars above zero, and at most 1000000"}
	}
	return nil
}

// A Status is where a task stands.
type Status string

// The statuses.
const (
	Todo       Status = "todo"
	InProgress Status = "in_progress"
	InReview   Status = "in_review"
	Blocked    Status = "blocked"
	Done       Status = "done"
	Failed     Status = "failed"
	Canceled   Status = "canceled"
)

// Ended reports whether nothing more will happen to a task in this status, unless it is reopened.
func (s Status) Ended() bool { return s == Done || s == Failed || s == Canceled }

// A Kind says who carries a task out.
type Kind string

// The kinds of task.
const (
	// Work is for an agent.
	Work Kind = "work"
	// Action runs an approved call, without a model.
	Action Kind = "action"
	// Runbook calls a runbook, without a model. The call becomes a proposal, and then an [Action].
	Runbook Kind = "runbook"
	// ForPerson is for a person.
	ForPerson Kind = "person"
	// Collector has a part for each of several assignees, and gathers their results.
	Collector Kind = "collector"
	// Recurring makes a task each time that its schedule is due.
	Recurring Kind = "recurring"
	// Reminder posts its text when it is due, and is then done. It needs neither a model nor a person.
	Reminder Kind = "reminder"
)

// An Origin says how a task came about, and so where its result goes.
type Origin struct {
	// Requester is the person on whose behalf it is done, if any.
	Requester string `json:"requester"`
	// Channel is the one on which the requester gave it, where its address does not show that. See [Task.GivenOn].
	Channel string `json:"given_on,omitempty"`
	// AlsoAsked are the others who have set it going or steered it. Under not_requester they count as its requester does.
	AlsoAsked []string             `json:"also_asked,omitempty"`
	Files     []channel.Attachment `json:"files,omitempty"`
	// Token is the name of the API token through which it came, if any.
	Token string `json:"token,omitempty"`
	// Event is set if a webhook made the task.
	Event *Event `json:"event,omitempty"`
	// ConversationKey names the conversation that it is worked in. Empty means that of the chat
	// where it was given, so that the person can follow it up.
	ConversationKey string `json:"context,omitempty"`
	// Part means that its parent collects its result.
	Part bool `json:"part,omitempty"`
	// Scheduled means that nobody has just asked for it.
	Scheduled bool `json:"scheduled,omitempty"`
	// Unattended means that it was handed down from a scheduled task, or one from the API.
	Unattended bool `json:"unattended,omitempty"`
	// Question means that it was made by ask_agent or ask_human, or asks whether a claim has come true.
	Question bool `json:"question,omitempty"`
	// Problem means that an agent has reported it, and waits for no answer.
	Problem bool `json:"problem,omitempty"`
	// Trial means that its agent is checked, and makes a dry run.
	Trial bool `json:"trial,omitempty"`
	// Assessed is set in the security agent's tasks.
	Assessed *Assessed `json:"assessed,omitempty"`
	// Depth counts the agents through which the work was handed down.
	Depth int   `json:"depth,omitempty"`
	Asker Asker `json:"asked_by,omitzero"`
}

// Creator says who or what made the task.
func (o Origin) Creator() string {
	switch {
	case o.Event != nil:
		return "the webhook " + o.Event.Webhook
	case o.Token != "":
		return "the API token " + o.Token
	}
	return cmp.Or(o.Asker.Agent, o.Requester, "the operator")
}

// Assessed names what the security agent gives an opinion on. Both are empty if it reviews a sample of runs.
type Assessed struct {
	Finding  string `json:"finding,omitempty"`
	Proposal string `json:"proposal,omitempty"`
}

// An Asker is the agent that made a task.
type Asker struct {
	Agent string `json:"agent"`
	Run   string `json:"run"`
	// Conversation is woken with the result. It is 0 if the agent does not wait for it.
	Conversation int64 `json:"conversation,omitempty"`
}

// A Task is one piece of work.
type Task struct {
	ID     string `json:"id"`
	Kind   Kind   `json:"kind"`
	Status Status `json:"status"`
	// Assignee is an agent's id, "@human", "@NAME", several of these with commas, "runbook:NAME" or [Reminders].
	Assignee string `json:"assignee"`
	Spec
	Origin
	Parent string `json:"parent"`
	Root   string `json:"root"`
	// Proposal is the call that an [Action] runs.
	Proposal string `json:"proposal,omitempty"`
	// WaitingFor lists the ids of what must end before the task can go on.
	WaitingFor []string `json:"waiting_for"`
	// DueAt is when it becomes ready, or zero if it is not waiting for a time.
	DueAt        time.Time `json:"due_at,omitzero"`
	ScheduledFor time.Time `json:"scheduled_for,omitzero"`
	Late         bool      `json:"late,omitempty"`
	PausedBy     string    `json:"paused_by,omitempty"`
	Result       string    `json:"result"`
	CreatedAt    time.Time `json:"created_at"`
	UpdatedAt    time.Time `json:"updated_at"`
	FinishedAt   time.Time `json:"finished_at,omitzero"`

	// SpentNano is what it and all below it have cost, over all attempts.
	SpentNano int64 `json:"spent_nano_usd"`
	// AttemptSpentNano is the part of that since it was last started afresh, which counts against BudgetNano.
	AttemptSpentNano int64 `json:"-"`

	// Number orders tasks by creation, for [Page].
	Number int64 `json:"-"`
	// RootRun is set if an agent made the task. It is the first run in the chain that led there.
	RootRun string `json:"-"`
	// Claim is the holder, if it has one, and LeaseUntil when that stops counting as alive.
	Claim      string    `json:"-"`
	LeaseUntil time.Time `json:"-"`

	// lane is equal for the tasks that share a conversation.
	lane string
}

// dueAt is [Task.DueAt]. The column due_at is earlier while a calendar has times to skip.
const dueAt = `iif(due_at > 0, max(due_at, scheduled_for), due_at)`

const selectTasks = `SELECT id, kind, status, assignee, spec, origin, parent, root, proposal,
	(SELECT json_group_array(subject) FROM task_waits WHERE task = tasks.id), ` + dueAt + `, scheduled_for, late, earlier_spent + spent, spent, result,
	created_at, updated_at, finished_at, root_run, lane, claim, lease_until, number, paused_by FROM tasks `

func (t *Task) fields() []any {
	return []any{
		&t.ID, &t.Kind, &t.Status, &t.Assignee, store.JSON(&t.Spec), store.JSON(&t.Origin), &t.Parent, &t.Root, &t.Proposal,
		store.JSON(&t.WaitingFor), &t.DueAt, &t.ScheduledFor, &t.Late, &t.SpentNano, &t.AttemptSpentNano, &t.Result,
		&t.CreatedAt, &t.UpdatedAt, &t.FinishedAt, &t.RootRun, &t.lane, &t.Claim, &t.LeaseUntil, &t.Number, &t.PausedBy,
	}
}

// Get returns a task by its id, or by its number alone. An unknown id is a [refusal.Error].
func Get(q store.Querier, id string) (Task, error) {
	t, found, err := store.Maybe(q, (*Task).fields, selectTasks+
		`WHERE id IN (?1, iif(?1 GLOB '[0-9]*' AND ?1 NOT GLOB '*[^0-9]*', 't' || ?1, ?1)) ORDER BY id != ?1`, strings.ToLower(id))
	if err == nil && !found {
		err = refusal.Errorf("there is no task %q; the list of tasks shows the ids", text.Line(id, 60))
	}
	return t, err
}

// Standing is the task's status, and what it waits for.
func (t Task) Standing() string {
	switch {
	case len(t.WaitingFor) > 0:
		return string(t.Status) + ", waiting for " + strings.Join(t.WaitingFor, ", ")
	case t.Status == Blocked && len(t.BlockedBy) > 0 && t.Result == "":
		return "blocked by " + strings.Join(t.BlockedBy, ", ")
	case t.Paused():
		return "blocked (paused)"
	case t.Status == Todo && t.DueAt.After(time.Now()):
		return "todo, due in " + text.Duration(time.Until(t.DueAt))
	}
	return string(t.Status)
}

// RunsUnattended reports whether no person is behind the task, however far up.
func (t *Task) RunsUnattended() bool {
	return t.Scheduled || t.Unattended || t.Token != "" || t.Event != nil
}

// Quiet reports whether the task's result goes to a collector or an agent, and not to a chat.
func (t *Task) Quiet() bool { return t.Part || t.Asker.Conversation != 0 }

// PrivateTo returns the person in whose direct chat the task, or the work that made it, was given, or "".
func (t *Task) PrivateTo() string {
	if !t.ReportTo.Place.Direct {
		return ""
	}
	return t.Requester
}

// Owner returns where the person who answers for the task is reached. Zero means at
// the operators' addresses.
func (t *Task) Owner() relay.Address {
	if t.Requester == "" || t.ReportTo.Person == t.Requester {
		return t.ReportTo
	}
	return relay.Address{Person: t.Requester}
}
