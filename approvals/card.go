package approvals

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/text"
)

// These limits, in characters, keep a card within one message.
const (
	longestLine    = 300
	longestTitle   = 100
	longestReason  = 400
	longestOpinion = 500
)

var headlines = map[State]string{
	Approved: "✅ Approved", Running: "✅ Approved", Done: "✅ Approved and done",
	Failed: "⚠️ Approved, but it failed", Unknown: "⚠️ Approved, outcome unknown",
	Rejected: "❌ Rejected", Expired: "⌛ Expired", Withdrawn: "↩️ Withdrawn",
}

var cardlessHeadlines = map[State]string{Done: "✅ Done", Failed: "⚠️ Failed", Unknown: "⚠️ Outcome unknown"}

func (s *Service) card(p Proposal) relay.Card {
	details := p.Details()
	shown, shortened := shorten(details)
	card := relay.Card{Subject: p.ID}

	about := []channel.Block{relay.Line("Agent: ", relay.Strong(p.Agent)), relay.Line("Action: ", relay.Excerpt(p.Summary, longestLine))}
	if trigger := p.trigger(); trigger != "" {
		about = append(about, relay.Line(trigger))
	}
	about = append(about, relay.Line("Tool: ", relay.Excerpt(p.Tool, longestTitle)))
	if p.Kind() == ManualCall {
		about = about[1:]
	}
	if p.Kind() == Question {
		about = []channel.Block{relay.Line("From: ", relay.Strong(text.Line(markup.Visible(p.Trigger), longestTitle)))}
	}
	if shortened {
		card.Preface = slices.Concat(channel.Text{relay.Line(relay.Strong("Details of " + p.ID + " in full"))}, details)
		shown = append(shown, relay.Line("Shortened here. The details in full were sent just before this card."))
	}

	if p.State != Pending {
		verdict := relay.Lines(relay.Line(relay.Strong(p.Headline()), " · ", p.ID), relay.Line(text.Sentence(p.History())))
		card.Text = slices.Concat(channel.Text{verdict, relay.Lines(about...)}, shown)
		return card
	}
	terms := []channel.Block{relay.Line("Why: ", p.Why, "."), relay.Line("Expires: ", text.Time(p.ExpiresAt, s.config().Zone))}
	if p.Taint != "" {
		terms = slices.Insert(terms, 1, relay.Line("Foreign text: from ", relay.Excerpt(p.Taint, longestTitle), ". It may have told the agent to do this. ",
			relay.Command("new"), " starts a conversation without it, and trusted_hosts keeps a host from counting."))
	}
	if p.WaitsFor != "" {
		terms = append(terms, relay.Line("Order: it runs only after ", p.WaitsFor, " has succeeded."))
	}
	if p.Opinion != "" {
		terms = append(terms, relay.Line(text.Line(markup.Visible(p.Opinion), longestOpinion)))
	}
	if p.Need > 1 {
		progress := fmt.Sprintf("Approvals: %d of %d", len(p.Votes), p.Need)
		if len(p.Votes) > 0 {
			progress += " (" + p.voters(true) + ")"
		}
		terms = append(terms, relay.Line(progress))
	}
	card.Choices = []relay.Choice{
		{Label: "Approve", Verb: string(Yes), Tone: channel.Positive},
		{Label: "Reject", Verb: string(No), Hint: "[reason]", Tone: channel.Negative},
	}
	if p.Grantable {
		covers := Grant{Agent: p.Agent, Tool: p.Tool, Scope: p.Scope}.Covers()
		card.Choices = append(card.Choices, relay.Choice{Label: "Always allow", Verb: string(Always), Hint: "– allows " + text.Line(covers, longestLine)})
	}
	headline := relay.Line(relay.Strong("Approval needed"), " · ", p.ID)
	card.Text = slices.Concat(channel.Text{headline, relay.Lines(about...)}, shown, channel.Text{relay.Lines(terms...)})
	return card
}

// Headline returns the state of a decided proposal in a few words.
func (p *Proposal) Headline() string {
	if headline := cardlessHeadlines[p.State]; headline != "" && len(p.Votes) == 0 {
		return headline
	}
	if p.State == Approved && p.WaitsFor != "" {
		return "⏳ Approved, and waiting for " + p.WaitsFor
	}
	if p.Kind() == Question && p.State == Done {
		return headlines[Approved]
	}
	return headlines[p.State]
}

func (p *Proposal) trigger() string {
	title := text.Line(markup.Visible(p.Trigger), longestTitle)
	switch {
	case p.Task != "" && p.Requester != "":
		return "Task: " + title + " (" + p.Task + ", from " + p.Requester + ")"
	case p.Task != "":
		return "Task: " + title + " (" + p.Task + ")"
	case p.Requester != "" && title != "":
		return "Asked by " + p.Requester + ": " + title
	case p.Requester != "":
		return "Asked by " + p.Requester
	}
	return ""
}

// History says what has become of the proposal, in words that follow "it was".
func (p *Proposal) History() string {
	approved := "approved by " + p.voters(true)
	if len(p.Votes) == 0 {
		approved = "allowed, because " + p.Why
	}
	if p.Granted != "" {
		approved += ", with Always allow (" + p.Granted + ")"
	}
	outcome := text.Line(markup.Visible(p.Outcome), longestReason)
	if p.Dismissed != "" {
		outcome = strings.TrimSuffix(outcome, ".") + "; " + text.Line(markup.Visible(p.Dismissed), longestReason)
	}
	switch p.State {
	case Approved, Running:
		if p.WaitsFor != "" {
			return approved + "; it waits for " + p.WaitsFor + ", and runs only if that succeeds"
		}
		return approved + "; it has not finished yet"
	case Done:
		if p.Kind() == Question {
			return approved
		}
		return approved + "; it is done"
	case Failed:
		return approved + "; it failed: " + outcome
	case Unknown:
		return approved + "; whether it took effect is unknown, and it will not be retried: " + outcome
	case Rejected:
		return strings.TrimSuffix("rejected by "+p.voters(false)+": "+text.Line(markup.Visible(p.Reason), longestReason), ": ")
	case Expired:
		return "expired: nobody decided in time, so it did not run"
	case Withdrawn:
		return "withdrawn, so it did not run: " + p.Reason
	}
	return "waiting for a decision"
}

func (p *Proposal) voters(approving bool) string {
	var names []string
	for _, v := range p.Votes {
		if v.Approves == approving {
			names = append(names, cmp.Or(v.Person, "the operator")+" via "+v.Channel)
		}
	}
	return strings.Join(names, " and ")
}

// AddOpinion shows a model's opinion on the cards of a pending proposal. It does not affect
// the decision. An opinion that arrives after the decision is dropped.
func (s *Service) AddOpinion(tx *store.Tx, id, opinion string) error {
	added, err := tx.Changed(`UPDATE proposals SET opinion = ? WHERE id = ? AND state = 'pending'`, tx.Scrub(opinion), id)
	if err != nil || !added {
		return err
	}
	return s.Refresh(tx, id)
}
