package taskboard

import (
	"errors"
	"time"

	"countersign/store"
	"countersign/store/audit"
)

// ageing is how long a wait makes up for one level of priority, so that nothing starves.
const ageing = 30 * time.Minute

// move changes a task's status, and with it ends its claim and starts its nudging afresh.
func move(tx *store.Tx, id string, to Status, result string) error {
	var finishedAt time.Time
	if to.Ended() {
		finishedAt = tx.Now
	}
	tx.Wake(Topic)
	tx.Wake(ClerkTopic)
	return errors.Join(
		tx.Exec(`DELETE FROM task_waits WHERE task = ?`, id),
		tx.Exec(`UPDATE tasks SET status = ?1, result = ?2, finished_at = ?3, claim = '', lease_until = 0, due_at = 0,
			nudges = 0, snoozed_until = 0, quiet_since = ?4, updated_at = ?4 WHERE id = ?5`, to, tx.Scrub(result), finishedAt, tx.Now, id))
}

// scheduleTask makes a task wait for its blockers, then for its time, and then for its turn.
func scheduleTask(tx *store.Tx, t Task) error {
	blocked, err := hasBlockers(tx, t.ID)
	if err != nil {
		return err
	}
	if blocked {
		return move(tx, t.ID, Blocked, "")
	}
	if err := move(tx, t.ID, Todo, ""); err != nil {
		return err
	}
	due := t.At
	if t.Kind == Recurring {
		timetable, err := t.Timetable()
		if err != nil {
			return err
		}
		if due = timetable.Next(tx.Now); due.IsZero() {
			return move(tx, t.ID, Done, "Its schedule has no further time.")
		}
	}
	if due.IsZero() {
		return makeReady(tx, t)
	}
	return setDue(tx, t.ID, due)
}

func setDue(tx *store.Tx, id string, due time.Time) error {
	// A time before 1970 would read as none.
	return tx.Exec(`UPDATE tasks SET due_at = max(?1, 1), scheduled_for = ?1 WHERE id = ?2`, due, id)
}

func makeReady(tx *store.Tx, t Task) error {
	tx.Wake(Topic)
	tx.Wake(ClerkTopic)
	return tx.Exec(`UPDATE tasks SET due_at = 0, late = ?, rank = ? WHERE id = ?`, t.Late, tx.Now.Add(-time.Duration(t.Priority)*ageing), t.ID)
}

// rerank moves a ready task up by some levels of priority. It keeps what its wait has earned.
func rerank(tx *store.Tx, id string, levels int) error {
	return tx.Exec(`UPDATE tasks SET rank = rank - ? WHERE id = ?`, int64(levels)*ageing.Milliseconds(), id)
}

// startAfresh begins another attempt, which has the whole budget again, and new parts.
func startAfresh(tx *store.Tx, t Task) error {
	t.Late = false
	return errors.Join(
		tx.Exec(`UPDATE tasks SET failures = 0, late = 0, woken = 0, spent = 0, own_spent = 0 WHERE id = ?`, t.ID),
		tx.Exec(`UPDATE tasks SET origin = json_remove(origin, '$.part') WHERE parent = ? AND parent != '' AND origin ->> 'part'`, t.ID),
		scheduleTask(tx, t),
		blockDependents(tx, t.ID))
}

// RunNow makes a task that waits for its time ready now.
func RunNow(tx *store.Tx, by audit.Actor, t Task) error {
	return errors.Join(makeReady(tx, t), record(tx, by, t, "hurried"))
}

func record(tx *store.Tx, by audit.Actor, t Task, what string) error {
	return audit.Append(tx, by, "task."+what, t.ID, audit.Detail{"parent": t.Parent, "root": t.Root})
}

// Disown keeps a task's end from waking the agent that made it.
func Disown(tx *store.Tx, t Task) error {
	t.Asker.Conversation = 0
	return t.redefine(tx)
}
