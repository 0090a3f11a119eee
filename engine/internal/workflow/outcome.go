package workflow

import (
	"cmp"
	"fmt"
	"strings"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/taskboard"
)

// NoRoomForFiles is what a model is told of files past an answer's limit.
const NoRoomForFiles = "Error: this answer has as many files as it can carry."

// An Outcome is what came of running a call.
type Outcome struct {
	// State is done, failed or unknown.
	State approvals.State
	// Text is the result or the error, scrubbed and capped.
	Text string
	// Failure is the tool's own verdict on a call that ran and did not succeed. Text is then its output.
	Failure string
	// Whole is Text before it was capped.
	Whole string
	// Keep means that people can ask for the output, however short it is.
	Keep bool
	// Material has no Source if the text comes from a host that the agent trusts.
	Material
	// Files are as the tool gave them. Those that are in Stored too go out with the answer.
	Files  []channel.File
	Stored []relay.File
	Images []model.Image
	// Freshness is set if the result holds data from the internet.
	Freshness tool.Freshness
	// Boundary means that it failed by reaching for what the agent may not have.
	Boundary bool

	// hasSteps means that the cause says where a runbook of steps has stopped.
	hasSteps bool
}

// Cause says why a call failed or is unknown.
func (o Outcome) Cause() string { return cmp.Or(o.Failure, o.Text) }

// ForModel returns the result, or what went wrong. Only what came from outside is framed,
// so that the model can tell our verdict from a program's output.
func (o Outcome) ForModel() string {
	if o.Failure == "" {
		return taint.Frame(o.Source, o.Text)
	}
	return o.Failure + ". Its output:\n" + taint.Frame(o.Source, o.Text)
}

// KeepOutput stores a call's whole output under the id of its proposal or run, if the call
// failed, anyone is shown less, or [Outcome.Keep] is set.
func KeepOutput(tx *store.Tx, subject, summary string, o Outcome) error {
	if !o.Keep && o.Failure == "" && len(o.Whole) <= outputInChat {
		return nil
	}
	return journal.KeepOutput(tx, subject, journal.Output{Summary: summary, Text: o.Whole})
}

// FinishAction records what came of an approved call, and wakes those who wait for it.
// A failed or unknown one is also told to people directly, whatever the model makes of it.
func (w *Workflow) FinishAction(tx *store.Tx, by audit.Actor, id string, o Outcome) error {
	o, err := closeSteps(tx, by, id, o)
	if err != nil {
		return err
	}
	cause, news, status := o.Cause(), "", taskboard.Failed
	switch o.State {
	case approvals.Done:
		cause, news, status = "", "Its result:\n"+o.ForModel(), taskboard.Done
	case approvals.Unknown:
		news = "Do not repeat it unless you are asked to."
	}
	if o.Failure != "" {
		news = strings.TrimSpace(news + " Its output:\n" + taint.Frame(o.Source, o.Text))
	}
	p, err := w.Approvals.Finish(tx, by, id, o.State, cause)
	if err != nil {
		return err
	}
	if err := KeepOutput(tx, p.ID, p.Summary, o); err != nil {
		return err
	}
	if err := w.endActionTask(tx, by, p.ID, status, p.History()); err != nil {
		return err
	}
	if o.State == approvals.Unknown {
		if err := w.tellMembersOfDoubt(tx, p); err != nil {
			return err
		}
	}
	waiters, err := w.conclude(tx, p, news, o)
	if err != nil || p.Kind() == approvals.ManualCall {
		return err
	}
	var asker taskboard.Task
	if len(waiters) > 0 {
		c, err := journal.GetConversation(tx, waiters[0].Conversation)
		if err != nil {
			return err
		}
		if asker, err = taskOrChat(tx, c, waiters[0].Task); err != nil {
			return err
		}
	}
	switch {
	case o.State == approvals.Unknown:
		return w.escalate(tx, asker, actionNotice(p.ID, p.Agent, p.Summary, o))
	case o.State == approvals.Failed:
		return w.Report(tx, asker, actionNotice(p.ID, p.Agent, p.Summary, o))
	case len(waiters) == 0 || !waiters[0].gone:
		return nil
	}
	return w.Report(tx, asker, relay.Outgoing{Kind: relay.Notice, Subject: p.ID, Text: channel.Text{
		relay.Line("Task ", waiters[0].Task, " has moved on, but ", p.ID, " had started already, and is done: ", shown(p.Summary)),
	}})
}

// WriteOff makes a running call unknown when [Workflow.FinishAction] itself has failed. It
// wakes nobody, and tells the operators.
func (w *Workflow) WriteOff(tx *store.Tx, by audit.Actor, p approvals.Proposal, cause string) error {
	// The failure may lie in the journal itself, and the call must end all the same.
	_, broken := tx.Try(func() error {
		o, err := closeSteps(tx, by, p.ID, Outcome{State: approvals.Unknown, Text: cause})
		cause = o.Text
		return err
	})
	if broken != nil {
		return broken
	}
	if _, err := w.Approvals.Finish(tx, by, p.ID, approvals.Unknown, cause); err != nil {
		return err
	}
	if err := w.endActionTask(tx, by, p.ID, taskboard.Failed, cause); err != nil {
		return err
	}
	return w.Outbox.NotifyInPerson(tx, actionNotice(p.ID, p.Agent, p.Summary, Outcome{State: approvals.Unknown, Text: cause}))
}

func (w *Workflow) endActionTask(tx *store.Tx, by audit.Actor, proposal string, status taskboard.Status, result string) error {
	t, found, err := taskboard.FollowUp(tx, proposal)
	if err == nil && found {
		_, err = w.endOnBoard(tx, by, t.ID, status, result)
	}
	return err
}

// callOff withdraws a proposal that has not started, and cancels the task that would have run it.
func (w *Workflow) callOff(tx *store.Tx, by audit.Actor, id, why string) (approvals.Proposal, error) {
	p, err := w.Approvals.CallOff(tx, by, id, why)
	if err != nil {
		return p, err
	}
	return p, w.endActionTask(tx, by, p.ID, taskboard.Canceled, why)
}

// OutcomeOf says what became of a call, and of its proposal if it was staged.
func OutcomeOf(q store.Querier, c journal.CallRecord) (string, error) {
	if c.Proposal == "" {
		return string(c.State), nil
	}
	p, err := approvals.Get(q, c.Proposal)
	return "staged as " + p.ID + ", which is " + string(p.State), err
}

var closesCall = map[approvals.State]journal.CallState{approvals.Unknown: journal.CallUnknown, approvals.Rejected: journal.CallRefused}

// A wokenWaiter has been told of a proposal's end. It is gone if its task ended while the call was running.
type wokenWaiter struct {
	approvals.Waiter
	gone bool
}

func (w *Workflow) wakeWaiters(tx *store.Tx, p approvals.Proposal, news string, o Outcome) ([]wokenWaiter, error) {
	if p.Kind() == approvals.ManualCall {
		return nil, w.reportManual(tx, p, o)
	}
	taken, err := approvals.TakeWaiters(tx, p.ID)
	if err != nil {
		return nil, err
	}
	history := strings.TrimSuffix(p.History(), ".")
	if p.State != approvals.Done && o.Failure == "" {
		history = taint.Frame(o.Source, history) // it quotes the error
	}
	content := fmt.Sprintf("[Countersign] Your %s call %s (%s) was %s. %s", p.Tool, p.ID, text.Line(p.Summary, 300), history, news)
	// A person's reason may say what to do instead, so it comes as their words, and without the summary, which is not theirs.
	hasReason := p.State == approvals.Rejected && p.Reason != ""
	if hasReason {
		content = fmt.Sprintf("[Countersign] Your %s call %s was %s. %s", p.Tool, p.ID, history, news)
	}
	var waiters []wokenWaiter
	for _, waiter := range taken {
		rest, err := KeepRest(tx, waiter.Conversation, waiter.Run, o)
		if err != nil {
			return nil, err
		}
		stale, err := CheckAge(tx, waiter.Task, o.Freshness)
		if err != nil {
			return nil, err
		}
		gone, err := wake(tx, p.ID, journal.Input{
			Conversation: waiter.Conversation, Task: waiter.Task, ParentRun: waiter.Run, Text: content + rest + stale, Source: o.Source, Images: o.Images, News: !hasReason,
		})
		if err != nil {
			return nil, err
		}
		// The source travels with the input, and marks the conversation when a run reads that.
		if err := Receive(tx, waiter.Conversation, Material{Private: o.Private, Page: o.Page}); err != nil {
			return nil, err
		}
		if closed, closes := closesCall[p.State]; closes {
			if err := journal.CloseCall(tx, waiter.Run, p.Tool, p.Args, closed); err != nil {
				return nil, err
			}
		}
		if !gone {
			if err := attach(tx, waiter.Conversation, p.ID, o); err != nil {
				return nil, err
			}
		}
		waiters = append(waiters, wokenWaiter{waiter, gone})
	}
	return waiters, nil
}

// attach keeps an approved call's files for the next answer, or tells the agent why not.
func attach(tx *store.Tx, conversation int64, proposal string, o Outcome) error {
	if attached, err := journal.Attach(tx, conversation, o.Stored); err != nil || attached {
		return err
	}
	note := "[Countersign] The files of " + proposal + " were left out. " + NoRoomForFiles
	return journal.Queue(tx, journal.Input{Conversation: conversation, Text: note, Passive: true, News: true})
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
func (w *Workflow) abandon(tx *store.Tx, by audit.Actor, waiter approvals.Waiter, reason string) error {
	left, err := w.Approvals.Abandon(tx, by, waiter, reason)
	for _, a := range left {
		if err == nil && a.Withdrawn {
			err = w.endActionTask(tx, by, a.ID, taskboard.Canceled, reason)
		}
		if err == nil && a.Conversation != 0 {
			note := "[Countersign] Expect no outcome for " + a.ID + ": " + reason + "."
			err = journal.Queue(tx, journal.Input{Conversation: a.Conversation, Text: note, Passive: true, News: true})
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
func (w *Workflow) conclude(tx *store.Tx, p approvals.Proposal, news string, o Outcome) ([]wokenWaiter, error) {
	later, err := approvals.Later(tx, p)
	if err != nil {
		return nil, err
	}
	waiters, err := w.wakeWaiters(tx, p, news, o)
	if err != nil {
		return nil, err
	}
	for _, next := range later {
		if err := w.follow(tx, p, next); err != nil {
			return nil, err
		}
	}
	return waiters, nil
}

// follow deals with a call that was staged after one which has now ended. If that did not succeed, the call is
// withdrawn. After a rejection or an expiry nothing has happened, so an undecided card only gets a warning.
func (w *Workflow) follow(tx *store.Tx, earlier, next approvals.Proposal) error {
	tx.Wake(taskboard.SchedulerTopic)
	if earlier.State == approvals.Done {
		return w.Approvals.Refresh(tx, next.ID)
	}
	why := earlier.ID + ", which came before it, " + unsuccessful[earlier.State]
	if next.State == approvals.Pending && len(next.Votes) == 0 && (earlier.State == approvals.Rejected || earlier.State == approvals.Expired) {
		return w.Approvals.Warn(tx, next, why+".")
	}
	next, err := w.callOff(tx, audit.System("order"), next.ID, why)
	if err != nil {
		return err
	}
	_, err = w.wakeWaiters(tx, next, "Stage it again only if it is still right without that.", Outcome{})
	return err
}
