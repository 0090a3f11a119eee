package workflow

import (
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/taskboard"
)

// StageTaskCall starts a ready task that calls a runbook: it stores the call as a proposal, and makes
// the task wait for that. If the identical call is open and has not started, the task shares its outcome.
// If that is running, the task stays ready until it ends: a deploy that began before a push does not deploy that push.
func (w *Workflow) StageTaskCall(tx *store.Tx, by audit.Actor, t taskboard.Task, request approvals.Request, evaluation approvals.Result) error {
	id, open, err := approvals.OpenFor(tx, request.Action)
	if err != nil {
		return err
	}
	if open {
		if same, err := approvals.Get(tx, id); err != nil || same.State == approvals.Running {
			return err
		}
	}
	claimed, err := taskboard.Claim(tx, by, t, "")
	if err != nil || !claimed {
		return err
	}
	if request.AlsoAsked, err = requestersOf(tx, t.ID); err != nil {
		return err
	}
	request.Notes = append(request.Notes, eventWarnings(t)...)
	freeze := w.Approvals.Stage
	if evaluation.Rule == approvals.Auto && !open {
		freeze = w.allow
	}
	p, err := freeze(tx, by, request, evaluation, approvals.Waiter{Task: t.ID})
	if err != nil {
		return err
	}
	if err := taskboard.Await(tx, t.ID, p.ID); err != nil || open && !p.NotRequester || p.State != approvals.Pending {
		return err
	}
	warning, err := tooFewApprovers(tx, p)
	if err != nil || warning == "" {
		return err
	}
	return w.Report(tx, t, Notice(t.ID, warning))
}

// RefuseTaskCall fails a task whose call cannot be made, and says why.
func (w *Workflow) RefuseTaskCall(tx *store.Tx, by audit.Actor, t taskboard.Task, cause string) error {
	cause = "it did not run: " + cause
	content := channel.Text{relay.Lines(Heading(t), relay.Line(relay.Strong("⚠️ Failed")), relay.Line(text.Sentence(markup.Visible(cause))))}
	if err := w.Report(tx, t, relay.Outgoing{Kind: relay.Notice, Subject: t.ID, Text: content}); err != nil {
		return err
	}
	return w.EndTask(tx, by, t.ID, taskboard.Failed, cause)
}

// endTaskCall ends the tasks that wait for a proposal with its outcome.
func (w *Workflow) endTaskCall(tx *store.Tx, p approvals.Proposal, o Outcome) error {
	waiters, err := approvals.TakeWaiters(tx, p.ID)
	if err != nil {
		return err
	}
	var told []relay.Address
	notice := actionNotice(p.ID, p.Caller(), p.Summary, o)
	for _, waiter := range waiters {
		t, err := taskboard.Get(tx, waiter.Task)
		if err != nil {
			return err
		}
		if err := w.reportTaskCall(tx, t, p, o); err != nil {
			return err
		}
		told = append(told, t.ReportTo)
		if notice.Work, err = taskboard.WorkOf(tx, t); err != nil {
			return err
		}
		// A task that was canceled or reopened while its call ran has moved on.
		if !slices.Contains(t.WaitingFor, p.ID) {
			continue
		}
		if err := w.endWithCall(tx, t, p, o); err != nil {
			return err
		}
	}
	if p.State != approvals.Unknown {
		return nil
	}
	return w.tellOtherOperators(tx, told, notice)
}

func (w *Workflow) reportTaskCall(tx *store.Tx, t taskboard.Task, p approvals.Proposal, o Outcome) error {
	if recurs := t.Scheduled && t.Parent != ""; recurs && p.State == approvals.Done && strings.TrimSpace(o.Whole) == "" {
		return nil
	}
	msg := relay.Outgoing{Kind: relay.Answer, Subject: t.ID, Text: manualReport(p, o)}
	if p.State == approvals.Unknown {
		msg.Text = actionNotice(p.ID, p.Caller(), p.Summary, o).Text
	}
	if p.State != approvals.Done {
		msg.Kind = relay.Notice
	}
	msg.Text = slices.Insert(msg.Text, 0, Heading(t))
	return w.Report(tx, t, msg)
}

func (w *Workflow) endWithCall(tx *store.Tx, t taskboard.Task, p approvals.Proposal, o Outcome) error {
	by := audit.System("task:" + t.ID)
	if err := taint.Result(t.ID).Mark(tx, o.Source); err != nil {
		return err
	}
	if p.State != approvals.Done {
		return w.EndTask(tx, by, t.ID, taskboard.Failed, p.ID+" was "+p.History())
	}
	return w.finish(tx, by, t, text.Ends(strings.TrimSpace(o.Whole), maxResultForAgent))
}

// tellOtherOperators sends a notice to the operators' addresses that are not among those told. The zero address stands for all of them.
func (w *Workflow) tellOtherOperators(tx *store.Tx, told []relay.Address, msg relay.Outgoing) error {
	if slices.ContainsFunc(told, relay.Address.IsZero) {
		return nil
	}
	operators, err := w.Outbox.NoticeAddresses(tx)
	if err != nil {
		return err
	}
	for _, to := range operators {
		if slices.Contains(told, to) {
			continue
		}
		if err := w.Outbox.Post(tx, to, msg); err != nil {
			return err
		}
	}
	return nil
}
