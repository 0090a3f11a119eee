package taskboard

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

const (
	titleLength  = 60
	longestTitle = 200
)

// Create adds a task from t's Spec, Origin, Parent and RootRun; an [Action] also has a
// Proposal. It is todo, or blocked. A wrong spec is a [refusal.Error].
func Create(tx *store.Tx, by audit.Actor, t Task) (Task, error) {
	t, err := insert(tx, by, t)
	if err != nil {
		return t, err
	}
	if err := setBlockers(tx, t.ID, t.BlockedBy); err != nil {
		return t, err
	}
	if err := scheduleTask(tx, t); err != nil {
		return t, err
	}
	return Get(tx, t.ID)
}

func insert(tx *store.Tx, by audit.Actor, t Task) (Task, error) {
	if err := t.Check(); err != nil {
		return t, err
	}
	var err error
	if t.ID == "" {
		t.ID, err = store.Value[string](tx, `SELECT 't' || (coalesce(max(seq), 0) + 1) FROM sqlite_sequence WHERE name = 'tasks'`)
	}
	t.Root = t.ID
	if err == nil && t.Parent != "" {
		t.Root, err = store.Value[string](tx, `SELECT root FROM tasks WHERE id = ?`, t.Parent)
	}
	if err != nil {
		return t, err
	}
	t.derive(tx)
	err = tx.Exec(`INSERT INTO tasks (id, kind, assignee, status, spec, origin, parent, root, root_run, proposal, lane, scheduled_for, late,
		budget, quiet_since, created_at, updated_at) VALUES (?, ?, ?, 'todo', ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?14, ?14, ?14)`,
		t.ID, t.Kind, t.Assignee, store.JSON(t.Spec), store.JSON(t.Origin), t.Parent, t.Root, t.RootRun, t.Proposal, t.lane,
		t.ScheduledFor, t.Late, t.BudgetNano, tx.Now)
	if err != nil {
		return t, err
	}
	detail := audit.Detail{"title": t.Title, "assignee": t.Assignee, "parent": t.Parent, "root": t.Root}
	if t.Schedule != "" {
		detail["schedule"] = t.Schedule
	}
	if !t.At.IsZero() {
		detail["at"] = t.At.UTC()
	}
	if t.Calendar() != "" {
		detail["calendar"] = t.Calendar()
	}
	return t, audit.Append(tx, by, "task.created", t.ID, detail)
}

// OwnConversationKey is the ConversationKey that gives a new task a conversation of its own.
const OwnConversationKey = "own"

// TrialKeyPrefix starts the ConversationKey of a trial, and of nothing else.
const TrialKeyPrefix = "trial:"

// derive fills in what follows from the spec and the origin.
func (t *Task) derive(tx *store.Tx) {
	t.Spec = scrubbed(tx, t.Spec)
	if t.Run != nil {
		t.Text = cmp.Or(t.Text, "Run "+t.Run.String())
	}
	t.Title = cmp.Or(text.Line(t.Title, longestTitle), text.Line(t.Text, titleLength))
	t.Kind, t.Assignee = t.kind(), t.assignee()
	if t.Proposal != "" {
		t.Kind = Action
	}
	if t.ConversationKey == OwnConversationKey || t.Kind == Work && strings.HasPrefix(t.Assignees[0], freshPrefix) {
		t.ConversationKey = "task:" + t.ID
	}
	if t.Trial {
		t.ConversationKey = TrialKeyPrefix + t.ID
	}
	t.lane = cmp.Or(t.ConversationKey, chatLane(t.ReportTo))
}

// chatLane returns the lane of the tasks that are worked in a person's chat.
func chatLane(at relay.Address) string { return at.Person + " " + at.String() }

// InChat reports whether the task is worked in the conversation of that person's chat.
func (t *Task) InChat(at relay.Address) bool { return t.lane == chatLane(at) }

// redefine stores a changed spec or origin.
func (t *Task) redefine(tx *store.Tx) error {
	t.derive(tx)
	tx.Wake(SchedulerTopic)
	return tx.Exec(`UPDATE tasks SET kind = ?, assignee = ?, spec = ?, origin = ?, lane = ?, budget = ?, updated_at = ? WHERE id = ?`,
		t.Kind, t.Assignee, store.JSON(t.Spec), store.JSON(t.Origin), t.lane, t.BudgetNano, tx.Now, t.ID)
}

// MadeAlready returns a duplicate of t that the same agent has made, ignoring titles and budgets.
// It looks at the tasks of the same run that are not canceled, and at earlier ones of the same
// request that the agent still waits for.
func MadeAlready(tx *store.Tx, t Task) (Task, bool, error) {
	made, err := store.All(tx, (*Task).fields, selectTasks+`WHERE parent = ?1 AND number IN (
		SELECT number FROM tasks WHERE origin ->> '$.asked_by.run' = ?2 AND status != 'canceled'
		UNION SELECT number FROM tasks WHERE root_run = ?3 AND root_run != '' AND finished_at = 0 AND origin ->> '$.asked_by.conversation' = ?4)
		ORDER BY number`, t.Parent, t.Asker.Run, t.RootRun, t.Asker.Conversation)
	if err != nil {
		return Task{}, false, err
	}
	t.Text = tx.Scrub(t.Text)
	for _, earlier := range made {
		if !earlier.Part && sameWork(earlier, t) {
			return earlier, true, nil
		}
	}
	return Task{}, false, nil
}

func sameWork(a, b Task) bool {
	sameSet := func(a, b []string) bool {
		return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
	}
	sameTime := a.At.Sub(b.At).Abs() < time.Minute // "in 20 minutes" moves on between two calls
	return strings.TrimSpace(a.Text) == strings.TrimSpace(b.Text) && sameSet(a.Assignees, b.Assignees) && sameSet(a.BlockedBy, b.BlockedBy) &&
		a.Schedule == b.Schedule && sameTime && cmp.Or(a.WaitFor, All) == cmp.Or(b.WaitFor, All) &&
		a.Question == b.Question && a.Trial == b.Trial && a.ReportTo == b.ReportTo && a.Timezone == b.Timezone && a.sameCalendar(b.Spec)
}
