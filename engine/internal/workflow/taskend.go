package workflow

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

// maxResultForAgent is how much of a result wakes the agent that asked for it.
const maxResultForAgent = 24_000

// finish ends a task whose work is done, or puts it up for review.
func (w *Workflow) finish(tx *store.Tx, by audit.Actor, t taskboard.Task, result string) error {
	if t.Acceptance == "" {
		return w.EndTask(tx, by, t.ID, taskboard.Done, result)
	}
	if err := w.Board().Submit(tx, by, t, result); err != nil {
		return err
	}
	return w.Halt(tx, by, t.ID, "task "+t.ID+" is finished")
}

// Complete finishes a task because a person says that it is done. Their answer is its result.
func (w *Workflow) Complete(tx *store.Tx, by audit.Actor, t taskboard.Task, who, answer string) error {
	note := "Done by " + who + "."
	if slices.Contains(t.Options, answer) {
		note = who + " chose: " + answer
		// The agent wrote the option, so it is as foreign as the question, whoever has picked it.
		source, err := TaskSource(tx, t)
		if err != nil {
			return err
		}
		if err := taint.Result(t.ID).Mark(tx, source); err != nil {
			return err
		}
	}
	if err := w.Board().CloseCards(tx, t.ID, note); err != nil {
		return err
	}
	if err := w.TellWhoWaits(tx, t, who, strings.TrimSpace("Done by "+who+". "+answer)); err != nil {
		return err
	}
	return w.finish(tx, by, t, cmp.Or(answer, "Done by "+who+"."))
}

// TellWhoWaits posts what a person has done with a task to where its result is expected,
// unless it is they who expect it.
func (w *Workflow) TellWhoWaits(tx *store.Tx, t taskboard.Task, who, news string) error {
	if t.Quiet() || t.ReportTo.IsZero() || t.ReportTo.Person == who {
		return nil
	}
	source, err := TaskSource(tx, t) // of its title
	if err != nil {
		return err
	}
	content := channel.Text{Heading(t), relay.Line(news)}
	return w.Report(tx, t, relay.Outgoing{Kind: relay.Answer, Subject: t.ID, Text: content, Provenance: relay.From(source)})
}

// Accept ends a task that is in review.
func (w *Workflow) Accept(tx *store.Tx, by audit.Actor, t taskboard.Task, who string) error {
	if err := w.Board().CloseCards(tx, t.ID, "Accepted by "+who+"."); err != nil {
		return err
	}
	return w.EndTask(tx, by, t.ID, taskboard.Done, t.Result)
}

// Reopen stops whatever is being done for a task, and starts it again. The note closes its cards.
func (w *Workflow) Reopen(tx *store.Tx, by audit.Actor, t taskboard.Task, note string) error {
	if err := w.Board().Reopen(tx, by, t, note); err != nil || t.Kind == taskboard.Recurring {
		return err
	}
	return w.Halt(tx, by, t.ID, "task "+t.ID+" was reopened")
}

// Cancel ends a task, stops its run, withdraws its proposals and cancels its children.
func (w *Workflow) Cancel(tx *store.Tx, by audit.Actor, t taskboard.Task, reason string) error {
	if t.Kind != taskboard.Action {
		return w.EndTask(tx, by, t.ID, taskboard.Canceled, reason)
	}
	if t.Status != taskboard.Todo {
		return refusal.Errorf("%s has started, and an action cannot be called back; its outcome will be reported", t.Proposal)
	}
	return w.FinishAction(tx, by, t.Proposal, Outcome{State: approvals.Failed, Text: "it did not run: " + reason})
}

// Fail ends a task that cannot be started, and says so.
func (w *Workflow) Fail(tx *store.Tx, t taskboard.Task, cause string) error {
	if err := w.EndTask(tx, audit.System("dispatcher"), t.ID, taskboard.Failed, cause); err != nil {
		return err
	}
	return w.escalate(tx, t, Notice(t.ID, "⚠️ Task "+t.ID+" failed: "+cause+"."))
}

// endings complete a sentence that starts with "This task".
var endings = map[taskboard.Status]string{taskboard.Done: "is done", taskboard.Failed: "failed", taskboard.Canceled: "was canceled"}

func (w *Workflow) endOnBoard(tx *store.Tx, by audit.Actor, id string, status taskboard.Status, result string) (bool, error) {
	return w.Board().End(tx, by, id, status, result, "This task "+endings[status]+".")
}

// EndTask ends a task, and with it whatever was still being done for it. Then it moves
// on all that waited for it.
func (w *Workflow) EndTask(tx *store.Tx, by audit.Actor, id string, status taskboard.Status, result string) error {
	if ended, err := w.endOnBoard(tx, by, id, status, result); err != nil || !ended {
		return err
	}
	if err := w.Halt(tx, by, id, "task "+id+" "+endings[status]); err != nil {
		return err
	}
	t, err := taskboard.Get(tx, id)
	if err != nil {
		return err
	}
	if err := wakeAsker(tx, by, t); err != nil {
		return err
	}
	return w.tellParent(tx, by, t)
}

// Halt stops a task's run, withdraws its proposals, ends its grants and cancels its children.
func (w *Workflow) Halt(tx *store.Tx, by audit.Actor, id, reason string) error {
	if err := approvals.EndTaskGrants(tx, id, reason); err != nil {
		return err
	}
	if err := w.abandon(tx, by, approvals.Waiter{Task: id}, reason); err != nil {
		return err
	}
	tx.Wake(Topic)
	if err := journal.StopRunsOf(tx, id, reason); err != nil {
		return err
	}
	children, err := taskboard.OpenChildren(tx, id)
	if err != nil {
		return err
	}
	for _, child := range children {
		if child.Kind == taskboard.Action { // it has been withdrawn above, unless it runs or others wait for it
			continue
		}
		if err := w.EndTask(tx, by, child.ID, taskboard.Canceled, "no longer needed: "+reason); err != nil {
			return err
		}
	}
	return journal.ShelveTaskInputs(tx, id)
}

func wakeAsker(tx *store.Tx, by audit.Actor, t taskboard.Task) error {
	if t.Kind == taskboard.Work && t.RootRun != "" && t.Status == taskboard.Done {
		if err := taskboard.AddMessage(tx, taskboard.Message{From: t.Assignee, To: t.Asker.Agent, Task: t.ID, Text: t.Result}); err != nil {
			return err
		}
	}
	if t.Asker.Conversation == 0 {
		return nil
	}
	label := "Its result"
	if t.Question {
		label = "The answer"
	}
	if i := slices.Index(t.Options, t.Result); i >= 0 {
		label = fmt.Sprintf("The answer is your option %d", i+1)
	}
	if t.Status != taskboard.Done {
		label = "The reason"
	}
	source, err := resultSource(tx, t)
	if err != nil {
		return err
	}
	var author string
	switch {
	case !answeredByPerson(t):
		err = Receive(tx, t.Asker.Conversation, Material{Private: "the result of task " + t.ID})
	case source == "":
		author, err = by.Name, taint.Remember(tx, t.Asker.Conversation, t.Result, true)
	default: // the addresses in a foreign option are not the person's
		author = by.Name
	}
	if err != nil {
		return err
	}
	content := fmt.Sprintf("[Countersign] Task %s (for %s) %s. %s:\n%s", t.ID, t.Assignee, endings[t.Status], label, taint.Frame(source, text.Shorten(t.Result, maxResultForAgent)))
	_, err = wake(tx, t.ID, journal.Input{
		Conversation: t.Asker.Conversation, Task: t.Parent, ParentRun: t.Asker.Run, Text: content, Source: source, Author: author, News: !answeredByPerson(t),
	})
	return err
}

func (w *Workflow) tellParent(tx *store.Tx, by audit.Actor, t taskboard.Task) error {
	if t.Parent == "" {
		return nil
	}
	parent, err := taskboard.Get(tx, t.Parent)
	switch {
	case err != nil:
		return err
	case t.Part && parent.Status == taskboard.InProgress:
		return w.collect(tx, by, parent, t)
	case parent.Kind != taskboard.Recurring:
		return nil
	}
	cause, err := taskboard.CountRun(tx, by, parent, t)
	if err != nil || cause == "" {
		return err
	}
	return w.alert(tx, parent.Owner(), relay.Outgoing{Kind: relay.Notice, Subject: parent.ID, Text: channel.Text{relay.Lines(
		relay.Line(relay.Strong("⚠️ The recurring task "+parent.ID+" is paused"), ": ", markup.Visible(parent.Title)),
		relay.Line(text.Sentence(cause)),
		relay.Line("When the cause is mended, ", relay.Command("resume "+parent.ID), " lets it go on."),
	)}})
}

// collect ends a collector if the part that has just ended settles its rule, and posts the parts' results.
// The collector leaves in_progress in the same transaction, so this happens once.
func (w *Workflow) collect(tx *store.Tx, by audit.Actor, collector, part taskboard.Task) error {
	if err := taskboard.StopAwaiting(tx, collector.ID, part.ID); err != nil {
		return err
	}
	tally, err := taskboard.TallyOf(tx, collector)
	if err != nil || tally.Status == taskboard.InProgress {
		return err
	}
	var content channel.Text
	var result []string
	if tally.Status == taskboard.Failed {
		content, result = channel.Text{relay.Line(relay.Strong("⚠️ The task failed"), ": ", tally.Reason, ".")}, []string{text.Sentence(tally.Reason)}
	}
	worthTelling := tally.Status == taskboard.Failed || !collector.Scheduled
	for _, p := range tally.Parts {
		source, err := resultSource(tx, p)
		if err != nil {
			return err
		}
		if err := taint.Result(collector.ID).Mark(tx, source); err != nil {
			return err
		}
		body, said := "No longer needed, so it was canceled.", false
		switch {
		case p.Status == taskboard.Done && p.Result == "":
			body = "Nothing to report."
		case p.Status == taskboard.Done:
			body, said = p.Result, true
		case p.Status.Ended():
			body, said = text.Sentence(string(p.Status)+": "+p.Result), true
		}
		worthTelling = worthTelling || said
		name := channel.Block{Kind: channel.HeadingBlock, Spans: []channel.Span{{Text: strings.TrimPrefix(p.Assignee, "@")}}}
		content = slices.Concat(content, channel.Text{name}, relay.Prose(p.Assignee, body))
		result = append(result, "## "+p.Assignee+"\n"+body)
	}
	if worthTelling && !collector.Quiet() {
		if err := w.postResult(tx, collector, content, nil); err != nil {
			return err
		}
	}
	if tally.Status == taskboard.Failed || !worthTelling {
		return w.EndTask(tx, by, collector.ID, tally.Status, strings.Join(result, "\n\n"))
	}
	return w.finish(tx, by, collector, strings.Join(result, "\n\n"))
}
