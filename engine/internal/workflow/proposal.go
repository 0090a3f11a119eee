package workflow

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

// Stage stores a run's call as a proposal, and makes the run's task wait for the outcome.
func (w *Workflow) Stage(tx *store.Tx, by audit.Actor, r journal.Run, c journal.Conversation, request approvals.Request, evaluation approvals.Result) (approvals.Proposal, error) {
	failed, err := approvals.FailedIn(tx, r.ID, "")
	if err != nil {
		return approvals.Proposal{}, err
	}
	if failed != "" {
		return approvals.Proposal{}, refusal.Errorf("your earlier call %s did not succeed; end your turn, and you will be told its outcome", failed)
	}
	if request.AlsoAsked, err = requestersOfRun(tx, r); err != nil {
		return approvals.Proposal{}, err
	}
	freeze := w.Approvals.Stage
	if evaluation.Rule == approvals.Auto {
		freeze = w.allow
	} else if err := heedEvent(tx, r.Task, &request); err != nil {
		return approvals.Proposal{}, err
	}
	p, err := freeze(tx, by, request, evaluation, approvals.Waiter{Conversation: r.Conversation, Task: r.Task, Run: r.ID})
	if err == nil && r.Task != "" {
		err = taskboard.Await(tx, r.Task, p.ID)
	}
	if err != nil {
		return p, err
	}
	if p.Run != r.ID && p.NotRequester && p.State == approvals.Pending { // whoever has joined it can no longer approve it
		return p, w.warnOfTooFewApprovers(tx, r, c, p)
	}
	if p.Run != r.ID || evaluation.Rule == approvals.Auto { // there is no new card
		return p, nil
	}
	if err := w.warnOfTooFewApprovers(tx, r, c, p); err != nil || w.Hooks.Assessor == nil {
		return p, err
	}
	return p, w.Hooks.Assessor.AssessProposal(tx, w, p)
}

// allow stores a call that needs no card as approved, for the executor to run when its turn has come.
func (w *Workflow) allow(tx *store.Tx, by audit.Actor, request approvals.Request, evaluation approvals.Result, waiter approvals.Waiter) (approvals.Proposal, error) {
	p, err := w.Approvals.Allow(tx, by, request, evaluation, waiter)
	if err != nil {
		return p, err
	}
	return p, createAction(tx, by, p)
}

func (w *Workflow) warnOfTooFewApprovers(tx *store.Tx, r journal.Run, c journal.Conversation, p approvals.Proposal) error {
	warning, err := tooFewApprovers(tx, p)
	if err != nil || warning == "" {
		return err
	}
	return w.Tell(tx, r, c, channel.Plain(warning))
}

// tooFewApprovers returns a warning if the card cannot reach as many people as must approve, and otherwise "".
func tooFewApprovers(q store.Querier, p approvals.Proposal) (string, error) {
	approvers, err := p.Deciders(q)
	able := p.Able(approvers)
	if err != nil || able >= p.Need {
		return "", err
	}
	if len(p.Barred()) > 0 || len(p.Approvers) > 0 {
		return "⚠️ " + p.Shortfall(able), nil
	}
	return fmt.Sprintf("⚠️ %s needs %s, but a card can reach only %d. The operator can list more under [people], "+
		"or decide on the host with `countersign approvals`.", p.ID, text.Count(p.Need, "approver"), able), nil
}

// Decide records a decision. An approval makes the task that will run the call, and a
// rejection goes back to the agent.
func (w *Workflow) Decide(tx *store.Tx, d approvals.Decision) (approvals.Proposal, error) {
	p, err := w.Approvals.Decide(tx, d)
	if err != nil {
		return p, err
	}
	quarantined, err := guard.IsQuarantined(tx, p.Agent)
	if err != nil {
		return p, err
	}
	if quarantined && p.State != approvals.Rejected {
		return p, refusal.Errorf("nothing changed: %s is quarantined, so %s is frozen until that is lifted on the admin page; it can still be rejected", p.Agent, p.ID)
	}
	if p.Kind() == approvals.Question && p.State == approvals.Approved {
		return w.answered(tx, d.Actor, p)
	}
	switch p.State {
	case approvals.Approved:
		err = createAction(tx, d.Actor, p)
	case approvals.Rejected:
		news := "It did not run. Do not try it again unless you are asked to."
		if p.Reason != "" {
			news += " The reason in full:\n" + p.Reason
		}
		_, err = w.conclude(tx, p, news, Outcome{})
	}
	return p, err
}

func createAction(tx *store.Tx, by audit.Actor, p approvals.Proposal) error {
	_, err := taskboard.Create(tx, by, taskboard.Task{
		Spec:   taskboard.Spec{Text: "Run " + p.ID + ": " + text.Line(p.Summary, 300), Assignees: []string{p.Agent}},
		Origin: taskboard.Origin{Requester: p.Requester}, Parent: p.Task, Proposal: p.ID,
	})
	return err
}

// ExpireDue expires proposals, tells their agents, reminds approvers, and returns when the next is due.
func (w *Workflow) ExpireDue(tx *store.Tx) (time.Time, error) {
	expired, next, err := w.Approvals.Tick(tx)
	for _, p := range expired {
		if err == nil {
			_, err = w.conclude(tx, p, "Say so, and do not try it again unless you are asked to.", Outcome{})
		}
	}
	return next, err
}

// Supersede withdraws a pending proposal in whose place another is about to be staged, and tells those who wait for it.
func (w *Workflow) Supersede(tx *store.Tx, by audit.Actor, id, why string) error {
	p, err := approvals.Get(tx, id)
	if err != nil || p.State != approvals.Pending { // it may have gone with an earlier call of its run
		return err
	}
	if p, err = w.Approvals.CallOff(tx, by, id, why); err != nil {
		return err
	}
	_, err = w.conclude(tx, p, "A newer proposal takes its place, so do not stage it again.", Outcome{})
	return err
}

// A Question is a proposal that no agent made.
type Question struct {
	// Kind says what its approval does. It stands where a call has its tool.
	Kind string
	Text string
	// From says who asks, and Why completes "It needs approval because".
	From, Why string
	// Key makes the same question, while it is open, share one card. Empty means that it is new.
	Key string
	// Deadline is as in [approvals.Request].
	Deadline time.Time
}

// ExternalQuestion is the kind that an outside program asks. Its approval does nothing but give that program the answer.
const ExternalQuestion = "ask"

// Ask puts a question to the approvers.
func (w *Workflow) Ask(tx *store.Tx, by audit.Actor, q Question) (approvals.Proposal, error) {
	q.Text = tx.Scrub(q.Text)
	args, err := json.Marshal(map[string]string{"question": q.Text})
	if err != nil {
		return approvals.Proposal{}, err
	}
	request := approvals.Request{
		Action:  approvals.Action{Tool: q.Kind, Args: args, Precondition: cmp.Or(q.Key, rand.Text())},
		Summary: text.Line(q.Text, 200), Trigger: q.From, Deadline: q.Deadline,
	}
	return w.Approvals.Stage(tx, by, request, approvals.Result{Rule: approvals.Approve, Why: q.Why}, approvals.Waiter{})
}

// answered carries out an approved question, in the transaction of the decision.
func (w *Workflow) answered(tx *store.Tx, by audit.Actor, p approvals.Proposal) (approvals.Proposal, error) {
	if err := approvals.Start(tx, by, p); err != nil {
		return p, err
	}
	failure, err := w.answer(tx, by, p)
	if err != nil {
		return p, err
	}
	if failure != "" {
		return w.Approvals.Finish(tx, by, p.ID, approvals.Failed, failure)
	}
	return w.Approvals.Finish(tx, by, p.ID, approvals.Done, "")
}

func (w *Workflow) answer(tx *store.Tx, by audit.Actor, p approvals.Proposal) (failure string, err error) {
	switch p.Tool {
	case ExternalQuestion:
		return "", nil
	case raiseQuestion:
		return "", raiseLimit(tx, by, p.Precondition)
	case quarantineQuestion:
		return "", w.quarantine(tx, by, p.Precondition, p.Summary, nil)
	}
	for _, hook := range w.Hooks.Answerers {
		if hook.QuestionKind() == p.Tool {
			return hook.Answer(tx, by, p)
		}
	}
	return "this build has no module that could carry it out", nil
}

// StageManual takes a person's own call, whose outcome goes to the chat and to no model.
// It reports whether the identical call was open already.
func (w *Workflow) StageManual(tx *store.Tx, by audit.Actor, at relay.Address, request approvals.Request, evaluation approvals.Result) (p approvals.Proposal, joined bool, err error) {
	// The conversation only holds the address.
	c, err := journal.Open(tx, request.Agent, at, "")
	if err != nil {
		return p, false, err
	}
	request.Facts.Owner = c.Owner()
	if _, joined, err = approvals.OpenFor(tx, request.Action); err != nil {
		return p, false, err
	}
	waiter := approvals.Waiter{Conversation: c.ID, Run: runAt(at)}
	if !joined && evaluation.Rule == approvals.Auto {
		p, err = w.allow(tx, by, request, evaluation, waiter)
		return p, false, err
	}
	if p, err = w.Approvals.Stage(tx, by, request, evaluation, waiter); err != nil || joined {
		return p, joined, err
	}
	return p, false, w.warnOfTooFewApprovers(tx, journal.Run{ID: p.ID}, c, p)
}

// runAt returns a stand-in for a run's id, which groups the manual calls that a person makes at one place.
func runAt(at relay.Address) string {
	return fmt.Sprintf("%q", []string{at.Person, at.Channel, at.Place.Chat, at.Place.Thread})
}

// StopManual withdraws the calls that the person made at a place, unless they have started
// or another chat waits for them too. It returns them all, as they stand afterwards.
func (w *Workflow) StopManual(tx *store.Tx, by audit.Actor, at relay.Address) ([]approvals.Proposal, error) {
	waiter, reason := approvals.Waiter{Run: runAt(at)}, "stopped by "+at.Person
	ids, err := approvals.AwaitedBy(tx, waiter.Run)
	if err == nil {
		_, err = w.Approvals.Abandon(tx, by, waiter, reason)
	}
	if err != nil {
		return nil, err
	}
	calls := make([]approvals.Proposal, len(ids))
	for i, id := range ids {
		if calls[i], err = approvals.Get(tx, id); err == nil && calls[i].State == approvals.Withdrawn {
			err = w.endActionTask(tx, by, id, taskboard.Canceled, reason)
		}
		if err != nil {
			return nil, err
		}
	}
	return calls, nil
}

// manualReport tells people what came of a call that no model waits for.
func manualReport(p approvals.Proposal, o Outcome) channel.Text {
	content := channel.Text{relay.Lines(relay.Line(relay.Strong(p.Headline()), " · ", p.ID), relay.Line(shown(p.Summary)))}
	switch {
	case o.Text == "":
		content = append(content, relay.Line(text.Sentence(p.History())))
	case o.Failure != "":
		content = slices.Concat(content, channel.Text{relay.Line(causeInChat(o))}, excerpt(p.ID, o.Whole, outputInChat))
	default:
		content = append(content, excerpt(p.ID, cmp.Or(strings.TrimSpace(o.Whole), o.Text), outputInChat)...)
	}
	return content
}

func (w *Workflow) reportManual(tx *store.Tx, p approvals.Proposal, o Outcome) error {
	if p.ByTask() {
		return w.endTaskCall(tx, p, o)
	}
	msg := relay.Outgoing{Kind: relay.Notice, Subject: p.ID, Text: manualReport(p, o)}
	waiters, err := approvals.TakeWaiters(tx, p.ID)
	if err != nil {
		return err
	}
	for i, waiter := range waiters {
		c, err := journal.GetConversation(tx, waiter.Conversation)
		switch {
		case err != nil:
		case p.State == approvals.Unknown && i == 0:
			err = w.alert(tx, c.With, actionNotice(p.ID, p.Requester, p.Summary, o))
		default:
			err = w.Outbox.Post(tx, c.With, msg)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
