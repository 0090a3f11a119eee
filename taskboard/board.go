package taskboard

import (
	"cmp"
	"time"

	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
)

// A Board makes the changes that show on a task's cards, and updates those cards, in the
// caller's transaction. The caller must stop the task's run and withdraw its proposals.
type Board struct{ outbox *relay.Outbox }

// NewBoard returns a Board that sends its cards through the outbox.
func NewBoard(outbox *relay.Outbox) *Board { return &Board{outbox: outbox} }

// Start begins a ready task that no agent works on. A recurring task creates its next run,
// a collector creates its parts, and a task for a person sends them a card. A recurring task that has
// a calendar is for [Calendars.Fire].
func (b *Board) Start(tx *store.Tx, by audit.Actor, t Task) error {
	if t.Kind == Recurring {
		return fire(tx, by, t)
	}
	if claimed, err := Claim(tx, by, t, ""); err != nil || !claimed {
		return err
	}
	if t.Kind == Collector {
		return fanOut(tx, by, t)
	}
	return b.announce(tx, t)
}

// End gives a task its final status and its result, and unblocks the tasks that waited only
// for it. The note goes on its closed cards. It reports false if the task had ended already.
func (b *Board) End(tx *store.Tx, by audit.Actor, id string, status Status, result, note string) (bool, error) {
	t, err := Get(tx, id)
	if err != nil || t.Status.Ended() {
		return false, err
	}
	if err := transition(tx, by, t, status, result); err != nil {
		return false, err
	}
	if err := b.CloseCards(tx, id, note); err != nil {
		return false, err
	}
	return true, b.unblockDependents(tx, by, id)
}

// Submit puts a finished task's result up for review.
func (b *Board) Submit(tx *store.Tx, by audit.Actor, t Task, result string) error {
	t.Result = tx.Scrub(result) // before the card shortens it, as half a secret is not recognised
	if err := transition(tx, by, t, InReview, result); err != nil {
		return err
	}
	if err := b.closeNudge(tx, t.ID, "It is finished."); err != nil {
		return err
	}
	return b.askForReview(tx, t)
}

// Reopen makes a task todo again, to run now or by its schedule. Blockers that failed or
// were canceled no longer hold it up. If nobody waits for its result any more, that goes
// to its chat. The note closes its cards.
func (b *Board) Reopen(tx *store.Tx, by audit.Actor, t Task, note string) (err error) {
	if t.Status.Ended() {
		t.Asker.Conversation = 0
		if t.Part, err = rejoin(tx, t); err != nil {
			return err
		}
	}
	if t.BlockedBy, err = dropLostBlockers(tx, t.ID); err != nil {
		return err
	}
	t.At = time.Time{}
	if t.Kind != Recurring {
		t.dropCalendar()
	}
	if t.Event != nil { // a person wants more done, whether or not the event is over
		t.Event.Over = ""
	}
	if err := b.CloseCards(tx, t.ID, note); err != nil {
		return err
	}
	if err := t.redefine(tx); err != nil {
		return err
	}
	if err := startAfresh(tx, t); err != nil {
		return err
	}
	if err := carryStaleDataOver(tx, t.ID); err != nil {
		return err
	}
	return record(tx, by, t, "reopened")
}

// ageing is how long a wait makes up for one level of priority, so that nothing starves.
const ageing = 30 * time.Minute

// move changes a task's status, and with it ends its claim and starts its nudging afresh.
func move(tx *store.Tx, id string, to Status, result string) error {
	var finishedAt time.Time
	if to.Ended() {
		finishedAt = tx.Now
	}
	tx.Wake(Topic)
	tx.Wake(SchedulerTopic)
	if err := tx.Exec(`DELETE FROM task_waits WHERE task = ?`, id); err != nil {
		return err
	}
	return tx.Exec(`UPDATE tasks SET status = ?1, result = ?2, finished_at = ?3, claim = '', lease_until = 0, due_at = 0,
		nudges = 0, snoozed_until = 0, paused_by = '', quiet_since = ?4, updated_at = ?4 WHERE id = ?5`, to, tx.Scrub(result), finishedAt, tx.Now, id)
}

// transition is [move] with an audit row that is named after the new status.
func transition(tx *store.Tx, by audit.Actor, t Task, to Status, result string) error {
	if err := move(tx, t.ID, to, result); err != nil {
		return err
	}
	return record(tx, by, t, string(to))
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
			return move(tx, t.ID, Done, noFurtherTime)
		}
	}
	if due.IsZero() && t.Calendar() == "" {
		return makeReady(tx, t)
	}
	return setFirstTime(tx, t, cmp.Or(due, tx.Now))
}

const noFurtherTime = "Its schedule has no further time."

func setDue(tx *store.Tx, id string, due time.Time) error {
	// A time before 1970 would read as none.
	return tx.Exec(`UPDATE tasks SET due_at = max(?1, 1), scheduled_for = ?1 WHERE id = ?2`, due, id)
}

func makeReady(tx *store.Tx, t Task) error {
	tx.Wake(Topic)
	tx.Wake(SchedulerTopic)
	return tx.Exec(`UPDATE tasks SET due_at = 0, late = ?, rank = ? WHERE id = ?`, t.Late, tx.Now.Add(-time.Duration(t.Priority)*ageing), t.ID)
}

// rerank moves a ready task up by some levels of priority. It keeps what its wait has earned.
func rerank(tx *store.Tx, id string, levels int) error {
	return tx.Exec(`UPDATE tasks SET rank = rank - ? WHERE id = ?`, int64(levels)*ageing.Milliseconds(), id)
}

// startAfresh begins another attempt, which has the whole budget again, and new parts.
func startAfresh(tx *store.Tx, t Task) error {
	t.Late = false
	if err := tx.Exec(`UPDATE tasks SET failures = 0, late = 0, woken = 0,
		earlier_spent = earlier_spent + spent, spent = 0, own_spent = 0 WHERE id = ?`, t.ID); err != nil {
		return err
	}
	if err := tx.Exec(`UPDATE tasks SET origin = json_remove(origin, '$.part') WHERE parent = ? AND parent != '' AND origin ->> 'part'`, t.ID); err != nil {
		return err
	}
	if err := scheduleTask(tx, t); err != nil {
		return err
	}
	return blockDependents(tx, t.ID)
}

// RunNow makes a task that waits for its time ready now, whatever its calendar says.
func RunNow(tx *store.Tx, by audit.Actor, t Task) error {
	if t.Calendar() != "" {
		t.dropCalendar()
		if err := t.redefine(tx); err != nil {
			return err
		}
	}
	if err := makeReady(tx, t); err != nil {
		return err
	}
	return record(tx, by, t, "hurried")
}

func record(tx *store.Tx, by audit.Actor, t Task, what string) error {
	return audit.Append(tx, by, "task."+what, t.ID, audit.Detail{"parent": t.Parent, "root": t.Root})
}

// Disown keeps a task's end from waking the agent that made it.
func Disown(tx *store.Tx, t Task) error {
	t.Asker.Conversation = 0
	return t.redefine(tx)
}
