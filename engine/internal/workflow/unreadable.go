package workflow

import (
	"cmp"
	"errors"
	"log/slog"
	"time"

	"countersign/approvals"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

const unreadable = "its stored row could not be read"

// PastUnreadable runs change. If that meets a task or a proposal that cannot be read, the change is rolled
// back, such rows are ended, and it runs once more, so that one damaged row does not stop everything.
func (f *Workflow) PastUnreadable(tx *store.Tx, change func() error) error {
	failure, broken := tx.Try(change)
	if broken != nil || !errors.Is(failure, store.ErrUnreadable) {
		return cmp.Or(broken, failure)
	}
	slog.Error("a stored row cannot be read", "error", failure)
	if found, err := f.setAside(tx); err != nil || !found {
		return errors.Join(failure, err)
	}
	return change()
}

// Resilient returns a worker's step that runs under [Workflow.PastUnreadable].
func (f *Workflow) Resilient(step func(*store.Tx) (time.Time, error)) func(*store.Tx) (time.Time, error) {
	return func(tx *store.Tx) (next time.Time, err error) {
		err = f.PastUnreadable(tx, func() (err error) {
			next, err = step(tx)
			return err
		})
		return next, err
	}
}

// setAside ends the open tasks and proposals that cannot be read, and tells people.
func (f *Workflow) setAside(tx *store.Tx) (found bool, err error) {
	tasks, err := taskboard.ResetUnreadable(tx)
	if err != nil {
		return false, err
	}
	proposals, err := approvals.ResetUnreadable(tx)
	if err != nil {
		return false, err
	}
	by := audit.System("recovery")
	for _, p := range proposals {
		if err := f.endUnreadable(tx, by, p); err != nil {
			return false, err
		}
	}
	for _, t := range tasks {
		if t.Kind == taskboard.Action && t.Status == taskboard.Todo {
			err = f.Cancel(tx, by, t, unreadable)
		} else {
			err = f.Fail(tx, t, unreadable)
		}
		if err != nil {
			return false, err
		}
	}
	return len(tasks)+len(proposals) > 0, nil
}

func (f *Workflow) endUnreadable(tx *store.Tx, by audit.Actor, p approvals.Proposal) error {
	if p.State == approvals.Running { // its outcome is still to come
		return nil
	}
	p, err := f.callOff(tx, by, p.ID, unreadable)
	if err != nil {
		return err
	}
	if _, err := f.conclude(tx, p, "", Outcome{}); err != nil {
		return err
	}
	return f.Outbox.Notify(tx, Notice(p.ID, "⚠️ "+p.ID+" was withdrawn, as "+unreadable+". It did not run; ask for it again."))
}
