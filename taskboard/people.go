package taskboard

import (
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
func Pause(tx *store.Tx, by audit.Stamp, t Task, why string) error {
	if err := move(tx, t.ID, Blocked, why); err != nil {
		return err
	}
	return record(tx, by, t, "paused")
}

// Detach parts an action's task from its proposal, so that a later approval can have a task of its own.
func Detach(tx *store.Tx, proposal string) error {
	return tx.Exec(`UPDATE tasks SET proposal = '' WHERE proposal = ? AND proposal != ''`, proposal)
}
