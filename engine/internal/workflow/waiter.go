package workflow

import (
	"fmt"
	"strings"

	"countersign/approvals"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/taskboard"
)

var closesCall = map[approvals.State]journal.CallState{approvals.Unknown: journal.CallUnknown, approvals.Rejected: journal.CallRefused}

// A waiter has been told of a proposal's end. It is gone if its task ended while the call was running.
type waiter struct {
	approvals.Waiter
	gone bool
}

func (f *Workflow) wakeWaiters(tx *store.Tx, p approvals.Proposal, news string, o Outcome) ([]waiter, error) {
	if p.Kind() == approvals.ManualCall {
		return nil, f.reportManual(tx, p, o)
	}
	taken, err := approvals.TakeWaiters(tx, p.ID)
	if err != nil {
		return nil, err
	}
	history := strings.TrimSuffix(p.History(), ".")
	if p.State != approvals.Done && o.Failure == "" {
		history = taint.Frame(o.Source, history) // it quotes the error
	}
	text := fmt.Sprintf("[Countersign] Your %s call %s (%s) was %s. %s", p.Tool, p.ID, text.Line(p.Summary, 300), history, news)
	var waiters []waiter
	for _, w := range taken {
		gone, err := wake(tx, p.ID, journal.Input{Conversation: w.Conversation, Task: w.Task, ParentRun: w.Run, Text: text, Source: o.Source, Images: o.Images})
		if err != nil {
			return nil, err
		}
		// The source travels with the input, and marks the conversation when a run reads that.
		if err := Receive(tx, w.Conversation, Material{Private: o.Private, Page: o.Page}); err != nil {
			return nil, err
		}
		if closed, closes := closesCall[p.State]; closes {
			if err := journal.CloseCall(tx, w.Run, p.Tool, p.Args, closed); err != nil {
				return nil, err
			}
		}
		if !gone {
			if err := attach(tx, w.Conversation, p.ID, o); err != nil {
				return nil, err
			}
		}
		waiters = append(waiters, waiter{w, gone})
	}
	return waiters, nil
}

// attach keeps an approved call's files for the next answer, or tells the agent why not.
func attach(tx *store.Tx, conversation int64, proposal string, o Outcome) error {
	if attached, err := journal.Attach(tx, conversation, o.Stored); err != nil || attached {
		return err
	}
	note := "[Countersign] The files of " + proposal + " were left out. " + NoRoomForFiles
	return journal.Queue(tx, journal.Input{Conversation: conversation, Text: note, Passive: true})
}

// wake brings a conversation the outcome of a subject that it waited for. If the task
// has moved on meanwhile, no run starts, but the next one learns of it.
func wake(tx *store.Tx, subject string, in journal.Input) (gone bool, err error) {
	if in.Task != "" {
		t, err := taskboard.Get(tx, in.Task)
		if err != nil {
			return false, err
		}
		if err := taskboard.StopAwaiting(tx, in.Task, subject); err != nil {
			return false, err
		}
		if t.Status != taskboard.InProgress && t.Status != taskboard.Blocked {
			in.Task, in.Passive = "", true
		}
	}
	return in.Passive, Queue(tx, in)
}

// abandon withdraws what only this waiter waits for, and leaves the agent a note.
func (f *Workflow) abandon(tx *store.Tx, by audit.Actor, w approvals.Waiter, reason string) error {
	left, err := f.Approvals.Abandon(tx, by, w, reason)
	for _, a := range left {
		if err == nil && a.Withdrawn {
			err = f.endFollowUp(tx, by, a.ID, taskboard.Canceled, reason)
		}
		if err == nil {
			note := "[Countersign] Expect no outcome for " + a.ID + ": " + reason + "."
			err = journal.Queue(tx, journal.Input{Conversation: a.Conversation, Text: note, Passive: true})
		}
	}
	return err
}

var unsuccessful = map[approvals.State]string{
	approvals.Failed: "failed", approvals.Unknown: "has an unknown outcome", approvals.Rejected: "was rejected", approvals.Expired: "expired",
	approvals.Withdrawn: "was withdrawn",
}

// conclude tells those who wait for a proposal how it has ended, and moves on the calls that
// were staged after it. It returns who waited.
func (f *Workflow) conclude(tx *store.Tx, p approvals.Proposal, news string, o Outcome) ([]waiter, error) {
	later, err := approvals.Later(tx, p)
	if err != nil {
		return nil, err
	}
	waiters, err := f.wakeWaiters(tx, p, news, o)
	if err != nil {
		return nil, err
	}
	for _, next := range later {
		if err := f.follow(tx, p, next); err != nil {
			return nil, err
		}
	}
	return waiters, nil
}

// follow deals with a call that was staged after one which has now ended. If that did not succeed, the call is
// withdrawn. After a rejection or an expiry nothing has happened, so an undecided card only gets a warning.
func (f *Workflow) follow(tx *store.Tx, earlier, next approvals.Proposal) error {
	tx.Wake(taskboard.ClerkTopic)
	if earlier.State == approvals.Done {
		return f.Approvals.Refresh(tx, next.ID)
	}
	why := earlier.ID + ", which came before it, " + unsuccessful[earlier.State]
	if next.State == approvals.Pending && len(next.Votes) == 0 && (earlier.State == approvals.Rejected || earlier.State == approvals.Expired) {
		return f.Approvals.Warn(tx, next, why+".")
	}
	next, err := f.callOff(tx, audit.System("order"), next.ID, why)
	if err != nil {
		return err
	}
	_, err = f.wakeWaiters(tx, next, "Stage it again only if it is still right without that.", Outcome{})
	return err
}
