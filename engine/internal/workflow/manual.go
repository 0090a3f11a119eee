package workflow

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/taskboard"
)

// StageManual takes a person's own call, whose outcome goes to the chat and to no model.
// It reports whether the identical call was open already.
func (f *Workflow) StageManual(tx *store.Tx, by audit.Actor, at relay.Address, d approvals.Request, ruling approvals.Result) (p approvals.Proposal, joined bool, err error) {
	// The conversation only holds the address.
	c, err := journal.Open(tx, d.Agent, at, "")
	if err != nil {
		return p, false, err
	}
	d.Facts.Owner = c.Owner()
	if _, joined, err = approvals.OpenFor(tx, d.Action); err != nil {
		return p, false, err
	}
	w := approvals.Waiter{Conversation: c.ID, Run: runAt(at)}
	if !joined && ruling.Rule == approvals.Auto {
		p, err = f.allow(tx, by, d, ruling, w)
		return p, false, err
	}
	if p, err = f.Approvals.Stage(tx, by, d, ruling, w); err != nil || joined {
		return p, joined, err
	}
	return p, false, f.warnOfTooFewApprovers(tx, journal.Run{ID: p.ID}, c, p)
}

// runAt returns a stand-in for a run's id, which groups the manual calls that a person makes at one place.
func runAt(at relay.Address) string {
	return fmt.Sprintf("%q", []string{at.Person, at.Channel, at.Place.Chat, at.Place.Thread})
}

// StopManual withdraws the calls that the person made at a place, unless they have started
// or another chat waits for them too. It returns them all, as they stand afterwards.
func (f *Workflow) StopManual(tx *store.Tx, by audit.Actor, at relay.Address) ([]approvals.Proposal, error) {
	w, reason := approvals.Waiter{Run: runAt(at)}, "stopped by "+at.Person
	ids, err := approvals.AwaitedBy(tx, w.Run)
	if err == nil {
		_, err = f.Approvals.Abandon(tx, by, w, reason)
	}
	if err != nil {
		return nil, err
	}
	calls := make([]approvals.Proposal, len(ids))
	for i, id := range ids {
		if calls[i], err = approvals.Get(tx, id); err == nil && calls[i].State == approvals.Withdrawn {
			err = f.endFollowUp(tx, by, id, taskboard.Canceled, reason)
		}
		if err != nil {
			return nil, err
		}
	}
	return calls, nil
}

// reportManual tells each chat that waits how a person's own call ended.
func (f *Workflow) reportManual(tx *store.Tx, p approvals.Proposal, o Outcome) error {
	content := channel.Text{relay.Lines(relay.Line(relay.Strong(p.Headline()), " · ", p.ID), relay.Line(shown(p.Summary)))}
	switch {
	case o.Text == "":
		content = append(content, relay.Line(text.Sentence(p.History())))
	case o.Failure != "":
		content = slices.Concat(content, channel.Text{relay.Line(causeInChat(o))}, excerpt(p.ID, o.Whole, outputInChat))
	default:
		content = append(content, excerpt(p.ID, cmp.Or(strings.TrimSpace(o.Whole), o.Text), outputInChat)...)
	}
	letter := relay.Outgoing{Kind: relay.Notice, Subject: p.ID, Text: content}
	waiters, err := approvals.TakeWaiters(tx, p.ID)
	if err != nil {
		return err
	}
	for i, w := range waiters {
		c, err := journal.GetConversation(tx, w.Conversation)
		switch {
		case err != nil:
		case p.State == approvals.Unknown && i == 0:
			err = f.alarm(tx, c.With, actionNotice(p.ID, p.Requester, p.Summary, o))
		default:
			err = f.Outbox.Post(tx, c.With, letter)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
