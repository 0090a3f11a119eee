package taskboard

import (
	"slices"

	"countersign/store"
	"countersign/store/audit"
)

// OpenOf returns the open tasks that a person asked for, is to do, or gets the results of, oldest first.
func OpenOf(q store.Querier, person string) ([]Task, error) {
	return store.All(q, (*Task).fields, selectTasks+`INDEXED BY tasks_open WHERE finished_at = 0
		AND (origin ->> 'requester' = ?1 OR spec ->> '$.report_to.person' = ?1 OR assignee = '@' || ?1) ORDER BY number`, person)
}

// GivenOn returns the channel in whose chat the requester gave the task, or "" if it came another way.
func (t *Task) GivenOn() string {
	if t.ReportTo.Person != t.Requester {
		return ""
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

// Detach parts an action's task from its proposal, so that a later approval can have a task of its own.
func Detach(tx *store.Tx, proposal string) error {
	return tx.Exec(`UPDATE tasks SET proposal = '' WHERE proposal = ? AND proposal != ''`, proposal)
}

// DropCommentsBy deletes an actor's comments on the open tasks, whose agents would follow
// them, and returns those tasks. The audit keeps that they were made.
func DropCommentsBy(tx *store.Tx, actor string) ([]string, error) {
	ids, err := store.Values[string](tx, `DELETE FROM task_comments WHERE author = ?
		AND task IN (SELECT id FROM tasks INDEXED BY tasks_open WHERE finished_at = 0) RETURNING task`, actor)
	return slices.Compact(slices.Sorted(slices.Values(ids))), err
}

// RenameRequester gives all of a person's tasks another requester.
func RenameRequester(tx *store.Tx, from, to string) error {
	return tx.Exec(`UPDATE tasks SET origin = json_set(origin, '$.requester', ?2) WHERE iif(json_valid(origin), origin ->> 'requester', '') = ?1`, from, to)
}
