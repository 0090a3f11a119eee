package taskboard

import (
	"slices"
	"time"

	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
)

// recentlyFinished is how long a task that has ended stays in the default listings.
const recentlyFinished = 24 * time.Hour

// superseded matches a schedule's run that has not failed, and that a later run has followed.
const superseded = `(status != 'failed' AND parent != '' AND EXISTS (SELECT 1 FROM tasks above WHERE above.id = tasks.parent AND above.kind = 'recurring')
	AND EXISTS (SELECT 1 FROM tasks later WHERE later.parent = tasks.parent AND later.parent != '' AND later.number > tasks.number))`

// Current returns the open tasks and then those that ended recently, newest first. It leaves out helpers, which
// do one step for other work, and a schedule's earlier runs unless they failed.
func Current(q store.Querier, limit int) ([]Task, error) {
	open, err := store.All(q, (*Task).fields, selectTasks+`INDEXED BY tasks_open WHERE finished_at = 0 AND NOT helper ORDER BY number DESC LIMIT ?`, limit)
	if err != nil {
		return nil, err
	}
	ended, err := store.All(q, (*Task).fields, selectTasks+`WHERE finished_at > 0 AND finished_at > ? AND NOT helper AND NOT `+superseded+`
		ORDER BY finished_at DESC LIMIT ?`,
		time.Now().Add(-recentlyFinished), limit-len(open))
	return append(open, ended...), err
}

// Latest returns the newest tasks of any status, helpers too.
func Latest(q store.Querier, limit int) ([]Task, error) {
	return store.All(q, (*Task).fields, selectTasks+`ORDER BY number DESC LIMIT ?`, limit)
}

// CountOpen returns how many tasks have not ended.
func CountOpen(q store.Querier) (int, error) {
	return store.Value[int](q, `SELECT open FROM task_totals`)
}

// CountListed is [CountOpen] without helpers.
func CountListed(q store.Querier) (int, error) {
	return store.Value[int](q, `SELECT open - (SELECT count(*) FROM tasks INDEXED BY tasks_open_helpers WHERE finished_at = 0 AND helper) FROM task_totals`)
}

// CountEnded returns how many tasks have ended in a status after a time, without helpers.
func CountEnded(q store.Querier, status Status, after time.Time) (int, error) {
	return store.Value[int](q, `SELECT count(*) FROM tasks INDEXED BY tasks_by_finish
		WHERE finished_at > 0 AND finished_at > ? AND status = ? AND NOT helper`, after, status)
}

// FollowUp returns the task that runs an approved proposal, if it has one.
func FollowUp(q store.Querier, proposal string) (Task, bool, error) {
	return store.Maybe(q, (*Task).fields, selectTasks+`WHERE proposal = ? AND proposal != ''`, proposal)
}

// Children returns a task's newest children, oldest first.
func Children(q store.Querier, id string, limit int) ([]Task, error) {
	return store.All(q, (*Task).fields, selectTasks+`WHERE number IN
		(SELECT number FROM tasks WHERE parent = ? AND parent != '' ORDER BY number DESC LIMIT ?) ORDER BY number`, id, limit)
}

// OpenChildren returns a task's children that have not ended.
func OpenChildren(q store.Querier, id string) ([]Task, error) {
	return store.All(q, (*Task).fields, selectTasks+
		`INDEXED BY tasks_open_by_parent WHERE parent = ? AND parent != '' AND finished_at = 0 ORDER BY number`, id)
}

// MadeUnder returns the tasks that agents have made in a root run and in the runs that it led to.
func MadeUnder(q store.Querier, rootRun string) ([]Task, error) {
	return store.All(q, (*Task).fields, selectTasks+`WHERE root_run = ? AND root_run != '' ORDER BY number`, rootRun)
}

// OpenQuestions returns the questions that wait for a person in the conversation of their chat.
func OpenQuestions(q store.Querier, at relay.Address) ([]Task, error) {
	return store.All(q, (*Task).fields, selectTasks+`WHERE kind = 'person' AND finished_at = 0 AND lane = ? AND origin ->> 'question'`, chatLane(at))
}

// AgentsAbove returns the agents that work on, or wait for, a task or any of its ancestors.
func AgentsAbove(q store.Querier, id string) ([]string, error) {
	return store.Values[string](q, `WITH RECURSIVE above (id) AS (SELECT ? UNION SELECT parent FROM above CROSS JOIN tasks USING (id))
		SELECT assignee FROM above CROSS JOIN tasks USING (id) WHERE kind = 'work'
		UNION SELECT origin ->> '$.asked_by.agent' FROM above CROSS JOIN tasks USING (id) WHERE origin ->> '$.asked_by.conversation'`, id)
}

// Page returns the tasks of a status, or of any, whose Number is below before, newest first. It leaves out helpers.
func Page(q store.Querier, status Status, before int64, limit int) ([]Task, error) {
	if status == "" {
		return store.All(q, (*Task).fields, selectTasks+`WHERE number < ? AND NOT helper ORDER BY number DESC LIMIT ?`, before, limit)
	}
	return store.All(q, (*Task).fields, selectTasks+`INDEXED BY tasks_by_status WHERE status = ? AND number < ? AND NOT helper
		ORDER BY number DESC LIMIT ?`, status, before, limit)
}

// awaitingPeople picks the tasks that only a person can move on: theirs, those in review, and the schedules that the service has had to pause.
const awaitingPeople = `SELECT number FROM tasks INDEXED BY tasks_for_people WHERE kind = 'person' AND finished_at = 0 AND status = 'in_progress'
	UNION ALL SELECT number FROM tasks INDEXED BY tasks_by_status WHERE status = 'in_review'
	UNION ALL SELECT number FROM tasks INDEXED BY tasks_by_status WHERE status = 'blocked' AND (kind = 'recurring' AND paused_by = '' AND result != ''
		OR paused_by = '` + ByCalendar + `')`

// AwaitingPeople returns the oldest tasks that only a person can move on.
func AwaitingPeople(q store.Querier, limit int) ([]Task, error) {
	return store.All(q, (*Task).fields, selectTasks+`WHERE number IN (`+awaitingPeople+`) ORDER BY number LIMIT ?`, limit)
}

// CountAwaitingPeople returns how many such tasks there are.
func CountAwaitingPeople(q store.Querier) (int, error) {
	return store.Value[int](q, `SELECT count(*) FROM (`+awaitingPeople+`)`)
}

// Problems returns the problems that an agent has reported and that are open or ended after a time.
func Problems(q store.Querier, agent string, since time.Time) ([]Task, error) {
	return store.All(q, (*Task).fields, selectTasks+`INDEXED BY tasks_problems WHERE origin ->> 'problem'
		AND origin ->> '$.asked_by.agent' = ? AND (finished_at = 0 OR finished_at > ?) ORDER BY number`, agent, since)
}

// OpenOf returns the open tasks that a person asked for, is to do, or gets the results of, oldest first.
func OpenOf(q store.Querier, person string) ([]Task, error) {
	return store.All(q, (*Task).fields, selectTasks+`INDEXED BY tasks_open WHERE finished_at = 0
		AND (origin ->> 'requester' = ?1 OR spec ->> '$.report_to.person' = ?1 OR assignee = '@' || ?1) ORDER BY number`, person)
}

// GivenOn returns the channel in whose chat the requester gave the task, or "" if it came another way.
func (t *Task) GivenOn() string {
	if t.Channel != "" || t.ReportTo.Person != t.Requester {
		return t.Channel
	}
	return t.ReportTo.Channel
}

// Pause holds a recurring task until it is reopened.
func Pause(tx *store.Tx, by audit.Actor, t Task, why string) error {
	if err := move(tx, t.ID, Blocked, why); err != nil {
		return err
	}
	return record(tx, by, t, "paused")
}

// Detach separates an action's task from its proposal, so that a later approval can have a task of its own.
func Detach(tx *store.Tx, proposal string) error {
	return tx.Exec(`UPDATE tasks SET proposal = '' WHERE proposal = ? AND proposal != ''`, proposal)
}

// DropCommentsBy deletes an actor's comments on open tasks, so that no agent follows them, and
// returns the ids of those tasks. The audit still shows that the comments were made.
func DropCommentsBy(tx *store.Tx, actor string) ([]string, error) {
	ids, err := store.Values[string](tx, `DELETE FROM task_comments WHERE author = ?
		AND task IN (SELECT id FROM tasks INDEXED BY tasks_open WHERE finished_at = 0) RETURNING task`, actor)
	return slices.Compact(slices.Sorted(slices.Values(ids))), err
}

// RenameRequester gives all of a person's tasks another requester.
func RenameRequester(tx *store.Tx, from, to string) error {
	return tx.Exec(`UPDATE tasks SET origin = json_set(origin, '$.requester', ?2) WHERE iif(json_valid(origin), origin ->> 'requester', '') = ?1`, from, to)
}
