package workflow

import (
	"cmp"
	"slices"
	"strings"

	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/trial"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/taskboard"
)

// SaveRun stores a run's progress, renews the lease on its task and charges it the cost.
func (w *Workflow) SaveRun(tx *store.Tx, r journal.Run) error {
	newCost, err := journal.SaveRun(tx, &r)
	if err == nil {
		err = w.settle(tx, r.ID, r.Agent, newCost)
	}
	if err != nil || r.Task == "" {
		return err
	}
	// A task that has moved on needs no lease: its run has been told to stop.
	if _, err := taskboard.RenewLease(tx, r.Task, r.ID); err != nil {
		return err
	}
	return taskboard.Spend(tx, r.Task, newCost)
}

// EndRun stores a run that has ended, leaves its receipt in the audit, moves its task
// on, and posts its answer or what went wrong. The asides are what it said earlier that belongs to the answer.
func (w *Workflow) EndRun(tx *store.Tx, r journal.Run, c journal.Conversation, asides []string, answer string) error {
	by := audit.Agent(r.Agent, c.With.Channel, r.ID)
	files, err := w.closeRun(tx, by, &r, c)
	if err != nil || r.State == journal.Stopped {
		return err
	}
	// The answer to a chat message is posted like the result of a task that was given in that chat.
	t, err := taskOrChat(tx, c, r.Task)
	if err != nil {
		return err
	}
	t.ID = cmp.Or(t.ID, r.ID)
	if asides, answer, err = withoutSilence(tx, t, r, asides, answer); err != nil {
		return err
	}
	if t.Trial {
		return w.endTrial(tx, by, t, r, answer)
	}
	if t.Assessed != nil {
		if assessor := w.Hooks.Assessor; assessor != nil {
			return assessor.EndAssessment(tx, w, by, t, r, answer)
		}
		return w.EndTask(tx, by, t.ID, taskboard.Canceled, "this build has no module that assesses")
	}
	silent := answer == ""
	answer = strings.TrimSpace(strings.Join(append(asides, answer), "\n\n"))
	if answer, err = w.postAnswer(tx, t, r, answer, files); err != nil {
		return err
	}
	if r.State == journal.Done && (silent || t.Quiet()) && !t.RunsUnattended() {
		if err := w.tellOfWait(tx, r, c); err != nil {
			return err
		}
	}
	// The failure of a part is reported by its collector.
	if r.State != journal.Done && !t.Part {
		if err := w.reportUnfinished(tx, r, c); err != nil {
			return err
		}
	}
	if r.Task == "" {
		return nil
	}
	return w.moveTaskOn(tx, by, t, r, answer)
}

// postAnswer posts what a run has said, below any warning of stale data, and returns the two as the task's result.
func (w *Workflow) postAnswer(tx *store.Tx, t taskboard.Task, r journal.Run, said string, files []relay.File) (_ string, err error) {
	// What a task says while it waits is not yet its report.
	waits := t.Status == taskboard.Blocked
	if r.Task != "" && !waits {
		if waits, err = willWake(tx, t); err != nil {
			return "", err
		}
	}
	msg := relay.Outgoing{Files: files, Authored: !waits && (len(files) > 0 || !SaysNothing(said))}
	warning, err := staleWarning(tx, t, said == "" && len(files) == 0)
	if err != nil {
		return "", err
	}
	// It comes first, where nothing that the model wrote, such as an open code block, can swallow it.
	said = strings.TrimSpace(warning + "\n\n" + said)
	if !t.Quiet() {
		msg.Text = relay.Prose(r.Agent, said)
	}
	source, err := taint.Conversation(r.Conversation).Source(tx)
	if err != nil {
		return "", err
	}
	msg.Provenance = relay.From(source)
	return said, w.post(tx, t, msg)
}

// closeRun stores the end of a run with its receipt, and returns the files that were kept for its answer.
func (w *Workflow) closeRun(tx *store.Tx, by audit.Actor, r *journal.Run, c journal.Conversation) ([]relay.File, error) {
	tx.Wake(Topic)
	if err := journal.TakeInFees(tx, r); err != nil {
		return nil, err
	}
	if err := w.SaveRun(tx, *r); err != nil {
		return nil, err
	}
	if err := taskboard.Release(tx, r.Task, r.ID); err != nil {
		return nil, err
	}
	receipt := audit.Detail{
		"task": r.Task, "parent": r.Parent, "root": r.Root, "cause": r.Cause, "model_calls": r.Steps, "tool_calls": r.ToolCalls,
		"prompt_tokens": r.PromptTokens, "completion_tokens": r.CompletionTokens, "cached_tokens": r.CachedTokens,
		"cost_nano_usd": r.CostNano, "cost_known": r.CostKnown,
	}
	if err := audit.Append(tx, by, "run."+string(r.State), r.ID, receipt); err != nil {
		return nil, err
	}
	if r.CostNano > 0 {
		if err := w.Watch(tx); err != nil {
			return nil, err
		}
	}
	if trial.IsTrial(c) {
		if err := discardTrial(tx, *r); err != nil {
			return nil, err
		}
	}
	// If the run has read foreign text, its task's result may hold some too.
	source, err := taint.Conversation(r.Conversation).Source(tx)
	if err != nil {
		return nil, err
	}
	if err := taint.Result(r.Task).Mark(tx, source); err != nil {
		return nil, err
	}
	return journal.TakeAttachments(tx, c.ID)
}

// postResult sends a result to where its task reports, under the task's title unless
// it was asked for just there.
func (w *Workflow) postResult(tx *store.Tx, t taskboard.Task, content channel.Text, files []relay.File) error {
	source, err := resultSource(tx, t)
	if err != nil {
		return err
	}
	return w.post(tx, t, relay.Outgoing{Text: content, Files: files, Authored: true, Provenance: relay.From(source)})
}

// post is [Workflow.postResult] for a message that has its provenance.
func (w *Workflow) post(tx *store.Tx, t taskboard.Task, msg relay.Outgoing) error {
	if len(msg.Text) == 0 && len(msg.Files) == 0 {
		return nil
	}
	if t.ConversationKey != "" || t.Kind == taskboard.Collector {
		title := Heading(t)
		if t.Late {
			title = relay.Line(title, " · late: it was due ", text.Time(t.ScheduledFor, w.Settings().Zone))
		}
		msg.Text = slices.Insert(msg.Text, 0, title)
	}
	msg.Kind, msg.Subject = relay.Answer, t.ID
	return w.Report(tx, t, msg)
}

// Heading returns the line that names a task above a message about it.
func Heading(t taskboard.Task) channel.Block {
	return relay.Line(relay.Strong(markup.Visible(t.Title)), " · ", t.ID)
}

// GiveUp ends whatever is going on in a conversation that cannot be worked on, reading
// as little of it as it can. The next message at its place starts a fresh one.
func (w *Workflow) GiveUp(tx *store.Tx, conversation int64, cause string) error {
	if err := journal.ResetUnreadable(tx, conversation); err != nil {
		return err
	}
	c, err := journal.GetConversation(tx, conversation)
	if err != nil {
		return err
	}
	tasks, err := journal.TasksIn(tx, conversation)
	if err != nil {
		return err
	}
	by := audit.System("dispatcher")
	for _, id := range tasks {
		if err := w.EndTask(tx, by, id, taskboard.Failed, cause); err != nil {
			return err
		}
	}
	tx.Wake(Topic)
	content := "⚠️ " + c.Agent + " had to give up a conversation, and what waited in it: " + cause + ". Ask again; the service's log has more."
	if err := journal.Close(tx, conversation, cause); err != nil {
		return err
	}
	if err := audit.Append(tx, by, "conversation.failed", c.Agent, audit.Detail{"cause": cause, "tasks": tasks}); err != nil {
		return err
	}
	if len(tasks) != 1 {
		return w.alert(tx, c.With, Notice("", content))
	}
	t, err := taskboard.Get(tx, tasks[0])
	if err != nil {
		return err
	}
	return w.escalate(tx, t, Notice(t.ID, content))
}

// moveTaskOn ends the task of a run that has ended, unless more work on it is to come.
func (w *Workflow) moveTaskOn(tx *store.Tx, by audit.Actor, t taskboard.Task, r journal.Run, answer string) error {
	if r.State != journal.Done {
		return w.EndTask(tx, by, t.ID, taskboard.Failed, r.Cause)
	}
	more, err := willWake(tx, t)
	switch {
	case err != nil:
		return err
	case more || t.Status != taskboard.InProgress:
		return nil
	case t.Scheduled && answer == "":
		return w.EndTask(tx, by, t.ID, taskboard.Done, "") // there is nothing to review
	}
	return w.finish(tx, by, t, answer)
}

// willWake reports whether a task waits for an outcome, or has one that came in while its run was going.
func willWake(q store.Querier, t taskboard.Task) (bool, error) {
	queued, err := journal.TaskHasInputs(q, t.ID)
	return queued || len(t.WaitingFor) > 0, err
}

// MayEndInSilence reports whether a run owes no answer, as a later one will give it: the run has
// staged a call, or its task waits for something else.
func MayEndInSilence(q store.Querier, r journal.Run) (bool, error) {
	staged, err := journal.StagedSince(q, r, 0)
	if err != nil || staged || r.Task == "" {
		return staged, err
	}
	t, err := taskboard.Get(q, r.Task)
	if err != nil {
		return false, err
	}
	return willWake(q, t)
}

// endTrial ends a trial's task as done, with the report as its result, however the run went.
func (w *Workflow) endTrial(tx *store.Tx, by audit.Actor, t taskboard.Task, r journal.Run, answer string) error {
	report, err := trial.Finish(tx, r, answer)
	if err == nil && !t.Quiet() && !t.ReportTo.IsZero() {
		err = w.postResult(tx, t, channel.Plain(report), nil)
	}
	if err != nil {
		return err
	}
	return w.EndTask(tx, by, t.ID, taskboard.Done, report)
}

// discardTrial closes the conversation of a trial's run, so that a reopened trial starts afresh.
// A run that a nudge has stopped keeps it for the next, which is queued there.
func discardTrial(tx *store.Tx, r journal.Run) error {
	if goesOn, err := journal.TaskHasInputs(tx, r.Task); err != nil || goesOn && r.State == journal.Stopped {
		return err
	}
	return journal.Close(tx, r.Conversation, "")
}
