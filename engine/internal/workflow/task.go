package workflow

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/taskboard"
)

// maxOpenTasks keeps a runaway program or schedule from filling the disk.
const maxOpenTasks = 200_000

// Delegate makes a task and, if it is ready and not for a single agent or a runbook, starts it at once.
// The source is that of any foreign text in it.
func (w *Workflow) Delegate(tx *store.Tx, by audit.Actor, t taskboard.Task, source string) (taskboard.Task, error) {
	find := w.Agents().For
	if t.Trial {
		find = w.Agents().OpenTo
	}
	for _, id := range t.Agents() {
		if _, err := find(t.Requester, id); err != nil {
			return t, err
		}
	}
	open, err := taskboard.CountOpen(tx)
	if err == nil && open >= maxOpenTasks {
		err = refusal.Errorf("%d tasks are open, which is the limit; cancel some first", open)
	}
	if err != nil {
		return t, err
	}
	if t.Schedule != "" || !t.At.IsZero() || t.Calendar() != "" {
		if err := w.prepareTimed(tx, &t); err != nil {
			return t, err
		}
	}
	if t, err = taskboard.Create(tx, by, t); err != nil {
		return t, err
	}
	if t.Run != nil {
		source = cmp.Or(source, t.Run.Source)
	}
	if err := taint.Task(t.ID).Mark(tx, source); err != nil {
		return t, err
	}
	if t.Status == taskboard.Todo && t.DueAt.IsZero() && t.Kind != taskboard.Work && t.Kind != taskboard.Runbook {
		if err := w.Board().Start(tx, by, t); err != nil {
			return t, err
		}
	}
	return w.Calendars().Plan(tx, t.ID)
}

// ConversationFor returns the conversation in which an agent works on a task.
func ConversationFor(tx *store.Tx, t taskboard.Task) (journal.Conversation, error) {
	with := t.ReportTo
	with.Person = t.Requester
	return journal.Open(tx, t.Assignee, with, t.ConversationKey)
}

// tickBatch is how many tasks of each sort one pass takes, which keeps commands quick
// after a long downtime.
const tickBatch = 200

// Tick does what is due on the board and needs no agent: it makes timed tasks ready,
// fires schedules, sends reminders, fans out, announces people's tasks and nudges. It returns when
// something is due next.
func (w *Workflow) Tick(tx *store.Tx) (time.Time, error) {
	pauses, err := LoadPauses(tx)
	if err != nil {
		return time.Time{}, err
	}
	if err := taskboard.MarkAllDue(tx, w.Calendars(), tickBatch); err != nil {
		return time.Time{}, err
	}
	if err := w.startReady(tx, pauses); err != nil {
		return time.Time{}, err
	}
	nudgeAt, err := w.nudge(tx, pauses)
	if err != nil {
		return time.Time{}, err
	}
	dueAt, err := taskboard.NextDue(tx)
	return store.Earliest(nudgeAt, dueAt), err
}

func (w *Workflow) startReady(tx *store.Tx, pauses journal.Pauses) error {
	for _, kind := range []taskboard.Kind{taskboard.Recurring, taskboard.Reminder, taskboard.Collector, taskboard.ForPerson} {
		start := w.startOrPause
		if kind == taskboard.Reminder {
			start = w.remind
		}
		assignees, err := taskboard.ReadyAssignees(tx, kind)
		if err != nil {
			return err
		}
		for _, assignee := range assignees {
			// A paused agent's schedules do not fire. They catch up afterwards, as they do after a downtime.
			named := taskboard.Spec{Assignees: strings.Split(assignee, ",")}
			if kind == taskboard.Recurring && assignee != taskboard.Reminders && pauses.Covers(named.Agents()...) {
				continue
			}
			ready, err := taskboard.Ready(tx, kind, assignee, tickBatch)
			if err != nil {
				return err
			}
			for _, t := range ready {
				tx.Wake(taskboard.SchedulerTopic)
				if err := OrElse(tx, func() error { return start(tx, t) }, func(cause string) error { return w.Fail(tx, t, cause) }); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (w *Workflow) nudge(tx *store.Tx, pauses journal.Pauses) (time.Time, error) {
	open, err := journal.OpenRuns(tx)
	if err != nil {
		return time.Time{}, err
	}
	excused := func(t taskboard.Task) bool {
		parked := slices.ContainsFunc(open, func(r journal.OpenRun) bool { return r.Task == t.ID && !r.ParkedUntil.IsZero() })
		return parked || t.Status != taskboard.InReview && pauses.Covers(t.Agents()...)
	}
	return w.Board().Nudge(tx, w.Settings().Nudges, excused, func(t taskboard.Task, comment string) error { return wakeAgent(tx, t, comment) })
}

func wakeAgent(tx *store.Tx, t taskboard.Task, comment string) error {
	// A run within its lease is only slow, and must not be made to answer twice.
	alive := t.Claim != "" && t.LeaseUntil.After(tx.Now)
	if t.Claim != "" && !alive {
		if err := journal.TellToStop(tx, t.Claim, "it made no progress"); err != nil {
			return err
		}
		if err := taskboard.Release(tx, t.ID, t.Claim); err != nil {
			return err
		}
	}
	return tellAgent(tx, t, journal.Input{Text: "[Countersign] Task " + t.ID + ": " + comment, Passive: alive})
}
