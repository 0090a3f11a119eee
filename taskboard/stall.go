package taskboard

import (
	"time"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

const (
	// maxNudges is for one stall. The index tasks_quiet has the same number.
	maxNudges = 4
	// stallBatch is how many tasks of each case one pass looks at.
	stallBatch = 500
	// longestBundling is how long a nudge waits for others that it could go with.
	longestBundling = time.Minute
	// shortestPeriod keeps a period of zero from making the scheduler spin.
	shortestPeriod = time.Second
)

// Nudges is the [nudges] table. Each period is how long a task can stall in that state before
// a nudge, and also the least time between two nudges about it.
type Nudges struct {
	InProgress time.Duration `toml:"in_progress"`
	Blocked    time.Duration `toml:"blocked"`
	Human      time.Duration `toml:"human"`
	InReview   time.Duration `toml:"in_review"`
}

// DefaultNudges returns the defaults.
func DefaultNudges() Nudges {
	return Nudges{InProgress: 2 * time.Hour, Blocked: time.Hour, Human: 24 * time.Hour, InReview: 24 * time.Hour}
}

// A stall is a task that is due a nudge.
type stall struct {
	Task
	// nudge counts from 1 since the task's status last changed.
	nudge int
}

// why says in words what is stuck.
func (s stall) why(now time.Time) string {
	since := text.Duration(now.Sub(s.UpdatedAt))
	switch {
	case s.Status == InReview:
		return "has waited " + since + " for a verdict"
	case s.Status == Blocked:
		return "has been blocked for " + since + ", and no open task is left that would unblock it"
	case s.Kind == ForPerson:
		return "has waited " + since + " for a person"
	}
	return "has made no progress for " + since
}

const quietTasks = ` FROM tasks INDEXED BY tasks_quiet WHERE finished_at = 0 AND nudges < 4 AND status = ?1 AND (kind = 'person') = ?2 `

// Nudge follows up the stalled tasks, except those for which excused is true, and returns when
// to look again. The first time that an agent's task stalls it gets a comment, which wake must
// deliver if the task is in progress. For every other stall a person is told.
func (b *Board) Nudge(tx *store.Tx, periods Nudges, excused func(Task) bool, wake func(t Task, comment string) error) (time.Time, error) {
	stalls, next, err := periods.takeStalls(tx, excused)
	if err != nil {
		return next, err
	}
	var forPeople []stall
	for _, s := range stalls {
		forAgent, err := takeAgentNudge(tx, s)
		if err != nil {
			return next, err
		}
		if !forAgent {
			forPeople = append(forPeople, s)
			continue
		}
		comment := "This task " + s.why(tx.Now) + ". Finish it, or say what it needs."
		if err := AddComment(tx, audit.System("nudges"), s.Task, comment); err != nil {
			return next, err
		}
		if s.Status == InProgress {
			if err := wake(s.Task, comment); err != nil {
				return next, err
			}
		}
	}
	return next, b.sendNudges(tx, forPeople)
}

// takeStalls returns the stalled tasks and records their nudges, so that each gets one per
// period at most. It also returns when to look again.
func (n Nudges) takeStalls(tx *store.Tx, excused func(Task) bool) (stalls []stall, next time.Time, err error) {
	for _, c := range []struct {
		status    Status
		forPerson bool
		period    time.Duration
	}{
		{InProgress, false, n.InProgress}, {InProgress, true, n.Human}, {Blocked, false, n.Blocked}, {Blocked, true, n.Blocked},
		{InReview, false, n.InReview}, {InReview, true, n.InReview},
	} {
		c.period = max(c.period, shortestPeriod)
		nextNudge := func() (time.Time, error) {
			since, err := store.Value[time.Time](tx, `SELECT min(quiet_since)`+quietTasks, c.status, c.forPerson)
			if since.IsZero() {
				return since, err
			}
			return since.Add(c.period + min(c.period/10, longestBundling)), err
		}
		at, err := nextNudge()
		if err == nil && !at.IsZero() && !at.After(tx.Now) {
			var found []stall
			if found, err = takeQuiet(tx, c.status, c.forPerson, c.period, excused); err == nil {
				stalls = append(stalls, found...)
				at, err = nextNudge()
			}
		}
		if err != nil {
			return nil, next, err
		}
		next = store.Earliest(next, at)
	}
	return stalls, next, nil
}

func takeQuiet(tx *store.Tx, status Status, forPerson bool, period time.Duration, excused func(Task) bool) ([]stall, error) {
	quiet, err := store.All(tx, (*Task).fields, selectTasks+`WHERE number IN (SELECT number`+quietTasks+`AND quiet_since <= ?3 LIMIT ?4)`,
		status, forPerson, tx.Now.Add(-period), stallBatch)
	if err != nil {
		return nil, err
	}
	var stalls []stall
	for _, t := range quiet {
		// A task that waits for something else gets no nudge, as that other thing gets one.
		nudge, err := store.Value[int](tx, `UPDATE tasks SET quiet_since = iif(snoozed_until > ?1, snoozed_until - ?2, ?1) WHERE id = ?3 RETURNING
			iif(?4 OR snoozed_until > ?1 OR EXISTS (SELECT 1 FROM task_blockers JOIN tasks other ON other.id = blocker
				WHERE task = ?3 AND other.finished_at = 0 AND ?5), 0, nudges + 1)`,
			tx.Now, period.Milliseconds(), t.ID, len(t.WaitingFor) > 0 || t.Kind == Action || t.PausedBy != "" || excused(t), status == Blocked)
		if err != nil {
			return nil, err
		}
		if nudge == 0 {
			continue
		}
		if err := tx.Exec(`UPDATE tasks SET nudges = ? WHERE id = ?`, nudge, t.ID); err != nil {
			return nil, err
		}
		if err := record(tx, audit.System("nudges"), t, "nudged"); err != nil {
			return nil, err
		}
		stalls = append(stalls, stall{Task: t, nudge: nudge})
	}
	return stalls, nil
}

// takeAgentNudge uses up the one nudge that may go to a task's agent, and makes the task todo
// if it was blocked. It reports false if a person must be told instead.
func takeAgentNudge(tx *store.Tx, s stall) (bool, error) {
	if s.Kind != Work || s.Status == InReview {
		return false, nil
	}
	blocked, err := hasBlockers(tx, s.ID)
	if err != nil {
		return false, err
	}
	funds, err := FundsOf(tx, s.ID)
	if err != nil {
		return false, err
	}
	if s.Status == Blocked && blocked || funds.Spent() {
		return false, nil
	}
	first, err := tx.Changed(`UPDATE tasks SET woken = 1 WHERE id = ? AND NOT woken`, s.ID)
	if err != nil || !first || s.Status != Blocked {
		return first, err
	}
	s.At = time.Time{}
	return true, scheduleTask(tx, s.Task)
}

// Snooze holds a task's nudges back for a while, after which they start again. It
// replaces an earlier snooze. The note closes the last nudge.
func (b *Board) Snooze(tx *store.Tx, by audit.Actor, t Task, d time.Duration, note string) error {
	tx.Wake(SchedulerTopic)
	// A long snooze has put quiet_since in the future.
	err := tx.Exec(`UPDATE tasks SET snoozed_until = ?, quiet_since = min(quiet_since, ?), nudges = min(nudges, 1) WHERE id = ?`, tx.Now.Add(d), tx.Now, t.ID)
	if err != nil {
		return err
	}
	if err := record(tx, by, t, "snoozed"); err != nil {
		return err
	}
	return b.closeNudge(tx, t.ID, note)
}

func restartStallTimer(tx *store.Tx, id string) error {
	return tx.Exec(`UPDATE tasks SET quiet_since = ? WHERE id = ?`, tx.Now, id)
}
