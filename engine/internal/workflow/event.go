package workflow

import (
	"cmp"
	"slices"

	"countersign/approvals"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

// maxUnreadPayloads is how many bytes of deliveries a task gathers while it waits to start.
const maxUnreadPayloads = 48_000

// UpdateEvent gives an open task a newer payload, and wakes its agent if that has begun.
func (w *Workflow) UpdateEvent(tx *store.Tx, t taskboard.Task, payload string) error {
	event := *t.Event
	if event.Payload = payload; t.Status == taskboard.Todo { // no agent has read the earlier ones yet
		event.Payload = text.Ends(t.Event.Payload+"\n"+payload, maxUnreadPayloads)
	}
	if err := taskboard.SetEvent(tx, t.ID, event); err != nil {
		return err
	}
	if t.Kind != taskboard.Work || t.Status == taskboard.Todo {
		return nil
	}
	news := "[Countersign] The webhook " + event.Webhook + " has delivered something new about task " + t.ID + ":\n" + taint.Frame(event.Source, payload)
	return tellAgent(tx, t, journal.Input{Text: news, Source: event.Source, News: true})
}

// WarnOfEvent puts a warning on the open cards of a webhook's task, and on those that it raises later. It does so once,
// and not at all if the task has ended.
func (w *Workflow) WarnOfEvent(tx *store.Tx, task, warning string) error {
	t, err := taskboard.Get(tx, task)
	if err != nil || t.Status.Ended() || slices.Contains(t.Event.Warnings, warning) {
		return err
	}
	t.Event.Warnings = append(t.Event.Warnings, warning)
	if err := taskboard.SetEvent(tx, t.ID, *t.Event); err != nil {
		return err
	}
	proposals, err := proposalsBelow(tx, t.ID)
	if err != nil {
		return err
	}
	for _, p := range proposals {
		if err := w.warnOnce(tx, p.ID, warning); err != nil {
			return err
		}
	}
	return nil
}

// warnOnce warns on a proposal's cards if they are open. Several tasks may wait for it, and have the same to say.
func (w *Workflow) warnOnce(tx *store.Tx, proposal, warning string) error {
	p, err := approvals.Get(tx, proposal)
	if err != nil || p.State != approvals.Pending || slices.Contains(p.Notes, approvals.Warning+warning) {
		return err
	}
	return w.Approvals.Warn(tx, p, warning)
}

// proposalsBelow returns the proposals of a task and of the tasks that it has handed on, each once.
func proposalsBelow(q store.Querier, id string) ([]approvals.Proposal, error) {
	all, err := approvals.OfTask(q, id, -1)
	if err != nil {
		return nil, err
	}
	children, err := taskboard.Children(q, id, -1)
	if err != nil {
		return nil, err
	}
	for _, child := range children {
		below, err := proposalsBelow(q, child.ID)
		if err != nil {
			return nil, err
		}
		all = append(all, below...)
	}
	slices.SortFunc(all, func(a, b approvals.Proposal) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(all, func(a, b approvals.Proposal) bool { return a.ID == b.ID }), nil
}

// An EventEnding says what the end of an event did to its task.
type EventEnding struct {
	// Withdrawn counts the calls that will not run now.
	Withdrawn int
	Canceled  bool
}

// CloseEvent withdraws whatever a task has not begun to do, as its event is over. The task is canceled, unless one of its
// calls has started: then that may be what ended the event, and people still need the outcome and the report.
func (w *Workflow) CloseEvent(tx *store.Tx, by audit.Actor, t taskboard.Task, reason string) (ending EventEnding, err error) {
	if t.Status.Ended() {
		return ending, nil
	}
	before, err := proposalsBelow(tx, t.ID)
	if err != nil {
		return ending, err
	}
	// This comes first, so that the cards give the reason and not only that their task has ended.
	if err := w.abandon(tx, by, approvals.Waiter{Task: t.ID}, reason); err != nil {
		return ending, err
	}
	hasStarted := func(p approvals.Proposal) bool {
		return slices.Contains([]approvals.State{approvals.Running, approvals.Done, approvals.Failed, approvals.Unknown}, p.State)
	}
	if ending.Canceled = !slices.ContainsFunc(before, hasStarted); ending.Canceled {
		err = w.Cancel(tx, by, t, reason)
	} else {
		err = w.windUp(tx, by, t, reason)
	}
	if err != nil {
		return ending, err
	}
	for _, p := range before {
		now, err := approvals.Get(tx, p.ID)
		if err != nil {
			return ending, err
		}
		if now.State == approvals.Withdrawn && p.State != approvals.Withdrawn {
			ending.Withdrawn++
		}
		if err := w.warnOnce(tx, p.ID, "Task "+t.ID+" no longer needs this, as "+reason+". It is open because others still wait for it."); err != nil {
			return ending, err
		}
	}
	return ending, nil
}

// windUp leaves a task nothing to do but to report.
func (w *Workflow) windUp(tx *store.Tx, by audit.Actor, t taskboard.Task, reason string) error {
	event := *t.Event
	event.Over = reason
	if err := taskboard.SetEvent(tx, t.ID, event); err != nil || t.Kind != taskboard.Work {
		return err
	}
	children, err := taskboard.OpenChildren(tx, t.ID)
	if err != nil {
		return err
	}
	for _, child := range children {
		if child.Kind == taskboard.Action {
			continue
		}
		if err := w.EndTask(tx, by, child.ID, taskboard.Canceled, reason); err != nil {
			return err
		}
	}
	freed, err := stopAwaitingUnstarted(tx, t)
	if err != nil {
		return err
	}
	// Unless it waited for something that will not come now, the agent is at work or will be woken anyway.
	return tellAgent(tx, t, journal.Input{Text: "[Countersign] Task " + t.ID + ": " + reason + ". Propose nothing more, and report.", Passive: !freed, News: true})
}

// stopAwaitingUnstarted ends a task's wait for all but its running calls, and reports whether that leaves it waiting for nothing.
func stopAwaitingUnstarted(tx *store.Tx, t taskboard.Task) (freed bool, err error) {
	running, err := approvals.OfTask(tx, t.ID, -1)
	if err != nil {
		return false, err
	}
	running = slices.DeleteFunc(running, func(p approvals.Proposal) bool { return p.State != approvals.Running })
	for _, subject := range t.WaitingFor {
		if slices.ContainsFunc(running, func(p approvals.Proposal) bool { return p.ID == subject }) {
			continue
		}
		if err := taskboard.StopAwaiting(tx, t.ID, subject); err != nil {
			return false, err
		}
	}
	return len(t.WaitingFor) > 0 && len(running) == 0, nil
}

// heedEvent refuses a card for an alert that has resolved, and otherwise adds the event's warnings to it. It looks
// at the top of the task's tree, as work may have been handed on.
func heedEvent(q store.Querier, task string, request *approvals.Request) error {
	if task == "" {
		return nil
	}
	t, err := taskboard.Get(q, task)
	if err == nil && t.Root != t.ID {
		if t, err = taskboard.Get(q, t.Root); refusal.Is(err) { // a task can be reopened after retention has taken its root
			return nil
		}
	}
	if err != nil || t.Event == nil {
		return err
	}
	if t.Event.Over != "" {
		return refusal.Errorf("%s, so nothing more is put to people for it; report, and say what is left to do", t.Event.Over)
	}
	request.Notes = append(request.Notes, eventWarnings(t)...)
	return nil
}

// eventWarnings returns the notes that a task's event puts on its cards.
func eventWarnings(t taskboard.Task) (notes []string) {
	if t.Event == nil {
		return nil
	}
	for _, warning := range t.Event.Warnings {
		notes = append(notes, approvals.Warning+warning)
	}
	return notes
}
