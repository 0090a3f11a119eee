package flow

import (
	"fmt"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/channel/words"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

// Stage freezes a run's call, and makes its task wait for the outcome.
func (f *Flow) Stage(tx *store.Tx, by audit.Stamp, r journal.Run, d approvals.Draft, ruling approvals.Ruling) (approvals.Proposal, error) {
	p, err := f.Book.Stage(tx, by, d, ruling, approvals.Waiter{Conversation: r.Conversation, Task: r.Task, Run: r.ID})
	if err != nil || r.Task == "" {
		return p, err
	}
	return p, taskboard.Await(tx, r.Task, p.ID)
}

// Decide records a decision. An approval makes the task that will run the call, and a
// rejection goes back to the agent.
func (f *Flow) Decide(tx *store.Tx, d approvals.Decision) (approvals.Proposal, error) {
	p, err := f.Book.Decide(tx, d)
	if err != nil {
		return p, err
	}
	switch p.State {
	case approvals.Approved:
		_, err = taskboard.Create(tx, d.Stamp, taskboard.Task{
			Kind: taskboard.Action, Text: "Run " + p.ID + ": " + p.Summary, Assignee: p.Agent,
			Requester: p.Requester, Parent: p.Task, Proposal: p.ID,
		})
	case approvals.Rejected:
		news := "It did not run. Do not try it again unless you are asked to."
		if p.Reason != "" {
			news += " The reason in full:\n" + p.Reason
		}
		_, err = wakeWaiters(tx, p, news, nil)
	}
	return p, err
}

// ExpireDue expires proposals, tells their agents, and returns when the next is due.
func (f *Flow) ExpireDue(tx *store.Tx) (time.Time, error) {
	expired, next, err := f.Book.ExpireDue(tx)
	for _, p := range expired {
		if err == nil {
			_, err = wakeWaiters(tx, p, "Say so, and do not try it again unless you are asked to.", nil)
		}
	}
	return next, err
}

// An Outcome is what came of running a call.
type Outcome struct {
	// State is done, failed or unknown.
	State approvals.State
	// Text is the result or the error, scrubbed and capped.
	Text  string
	Files []channel.File
}

// FinishAction records what came of an approved call, and wakes those who wait for it.
// A failed or unknown one is also told to people directly, whatever the model makes of it.
func (f *Flow) FinishAction(tx *store.Tx, by audit.Stamp, id string, o Outcome) error {
	cause, news, status := o.Text, "", taskboard.Failed
	switch o.State {
	case approvals.Done:
		cause, news, status = "", "Its result:\n"+o.Text, taskboard.Done
	case approvals.Unknown:
		news = "Do not repeat it unless you are asked to."
	}
	p, err := f.Book.Finish(tx, by, id, o.State, cause)
	if err != nil {
		return err
	}
	if err := endFollowUp(tx, by, p.ID, status, p.History()); err != nil {
		return err
	}
	waiters, err := wakeWaiters(tx, p, news, o.Files)
	if err != nil || o.State == approvals.Done {
		return err
	}
	var asker relay.Address
	if len(waiters) > 0 {
		c, err := journal.GetConversation(tx, waiters[0].Conversation)
		if err != nil {
			return err
		}
		if asker, err = replyAddress(tx, c, waiters[0].Task); err != nil {
			return err
		}
	}
	if o.State == approvals.Unknown {
		return f.Alarm(tx, asker, unknownNotice(p.ID, p.Agent, p.Summary, o.Text))
	}
	return f.report(tx, asker, relay.Letter{Kind: relay.Notice, Subject: p.ID, Text: channel.Text{
		relay.Line(relay.Strong("⚠️ The approved action "+p.ID+" failed"), ": ", shown(p.Summary), "\n", words.Sentence(words.Line(o.Text, 400))),
	}})
}

// unknownNotice tells people of a call that may or may not have taken effect.
func unknownNotice(subject, agent, summary, cause string) relay.Letter {
	return relay.Letter{Kind: relay.Notice, Subject: subject, Text: channel.Text{relay.Lines(
		relay.Line(relay.Strong("⚠️ The outcome of an action is unknown"), " · ", subject),
		relay.Line(agent, ": ", shown(summary)),
		relay.Line(words.Sentence(words.Line(cause, 400))),
		relay.Line("It will not be retried. Check whether it took effect, and ask again if it did not."),
	)}}
}

func shown(summary string) channel.Span {
	return channel.Span{Text: words.Line(markup.Visible(summary), 300), Style: channel.Mono}
}

func endFollowUp(tx *store.Tx, by audit.Stamp, proposal string, status taskboard.Status, result string) error {
	t, found, err := taskboard.FollowUp(tx, proposal)
	if err == nil && found {
		_, err = taskboard.End(tx, by, t.ID, status, result)
	}
	return err
}

func wakeWaiters(tx *store.Tx, p approvals.Proposal, news string, files []channel.File) ([]approvals.Waiter, error) {
	waiters, err := approvals.TakeWaiters(tx, p.ID)
	if err != nil {
		return nil, err
	}
	text := fmt.Sprintf("[Countersign] Your %s call %s (%s) was %s %s", p.Tool, p.ID, words.Line(p.Summary, 300), endSentence(p.History()), news)
	for _, w := range waiters {
		if err := taskboard.StopAwaiting(tx, w.Task, p.ID); err != nil {
			return nil, err
		}
		if err := Queue(tx, journal.Input{Conversation: w.Conversation, Task: w.Task, ParentRun: w.Run, Text: text}); err != nil {
			return nil, err
		}
		for _, file := range files {
			if _, err := journal.Attach(tx, w.Conversation, file); err != nil {
				return nil, err
			}
		}
	}
	return waiters, nil
}

func endSentence(text string) string { return strings.TrimSuffix(text, ".") + "." }

// abandon withdraws what only this waiter waits for.
func (f *Flow) abandon(tx *store.Tx, by audit.Stamp, w approvals.Waiter, reason string) error {
	withdrawn, err := f.Book.Abandon(tx, by, w, reason)
	for _, id := range withdrawn {
		if err == nil {
			err = endFollowUp(tx, by, id, taskboard.Canceled, reason)
		}
	}
	return err
}
