package workflow

import (
	"errors"
	"slices"
	"strings"
	"time"

	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

// clerkBatch is how many tasks of each sort one pass takes, which keeps commands quick
// after a long downtime.
const clerkBatch = 200

// Tick does what is due on the board and needs no agent: it makes timed tasks ready,
// fires schedules, fans out, announces people's tasks and nudges. It returns when
// something is due next.
func (f *Workflow) Tick(tx *store.Tx) (time.Time, error) {
	pauses, err := LoadPauses(tx)
	if err != nil {
		return time.Time{}, err
	}
	if err := errors.Join(taskboard.MarkAllDue(tx, clerkBatch), f.startReady(tx, pauses)); err != nil {
		return time.Time{}, err
	}
	nudgeAt, err := f.nudge(tx, pauses)
	if err != nil {
		return time.Time{}, err
	}
	dueAt, err := taskboard.NextDue(tx)
	return store.Earliest(nudgeAt, dueAt), err
}

func (f *Workflow) startReady(tx *store.Tx, pauses journal.Pauses) error {
	for _, kind := range []taskboard.Kind{taskboard.Recurring, taskboard.Collector, taskboard.ForPerson} {
		assignees, err := taskboard.ReadyAssignees(tx, kind)
		if err != nil {
			return err
		}
		for _, assignee := range assignees {
			// What a pause makes a schedule miss is caught up like what a downtime does.
			if named := (taskboard.Spec{Assignees: strings.Split(assignee, ",")}); kind == taskboard.Recurring && pauses.Covers(named.Agents()...) {
				continue
			}
			ready, err := taskboard.Ready(tx, kind, assignee, clerkBatch)
			for _, t := range ready {
				tx.Wake(taskboard.ClerkTopic)
				err = errors.Join(err, OrElse(tx, func() error { return f.start(tx, t) },
					func(cause string) error { return f.Fail(tx, t, cause) }))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *Workflow) start(tx *store.Tx, t taskboard.Task) error {
	if paused, err := f.pauseIfRemoved(tx, t); err != nil || paused {
		return err
	}
	return f.Board().Start(tx, audit.System("schedule"), t)
}

func (f *Workflow) nudge(tx *store.Tx, pauses journal.Pauses) (time.Time, error) {
	open, err := journal.OpenRuns(tx)
	if err != nil {
		return time.Time{}, err
	}
	excused := func(t taskboard.Task) bool {
		parked := slices.ContainsFunc(open, func(r journal.OpenRun) bool { return r.Task == t.ID && !r.ParkedUntil.IsZero() })
		return parked || t.Status != taskboard.InReview && pauses.Covers(t.Agents()...)
	}
	return f.Board().Nudge(tx, f.Settings().Nudges, excused, func(t taskboard.Task, comment string) error { return wakeAgent(tx, t, comment) })
}

// wakeAgent wakes a stalled task's agent with a comment.
func wakeAgent(tx *store.Tx, t taskboard.Task, comment string) error {
	// A run within its lease is only slow, and must not be made to answer twice.
	alive := t.Claim != "" && t.LeaseUntil.After(tx.Now)
	if t.Claim != "" && !alive {
		if err := errors.Join(journal.TellToStop(tx, t.Claim, "it made no progress"), taskboard.Release(tx, t.ID, t.Claim)); err != nil {
			return err
		}
	}
	return tellAgent(tx, t, journal.Input{Text: "[Countersign] Task " + t.ID + ": " + comment, Passive: alive})
}
