package approvals

import (
	"cmp"
	"fmt"
	"regexp"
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
	longestLine        = 300
	longestTitle       = 100
	longestTitleOnCard = 200
	longestReason      = 400
	longestOpinion     = 500
)

var headlines = map[State]string{
	Approved: "✅ Approved", Running: "⏳ Approved and running", Done: "✅ Approved and done",
	Failed: "⚠️ Approved, but it failed", Unknown: "⚠️ Approved, outcome unknown",
	Rejected: "❌ Rejected", Expired: "⌛ Expired", Withdrawn: "↩️ Withdrawn",
}

var cardlessHeadlines = map[State]string{Running: "⏳ Running", Done: "✅ Done", Failed: "⚠️ Failed", Unknown: "⚠️ Outcome unknown"}

func (s *Service) card(p Proposal) relay.Card {
	title, body, outside := inert(p.title(), longestTitleOnCard, channel.Bold), p.body(), p.outsideLines()
	about := []channel.Block{p.purposeLine(longestTitle), p.reasonLine(reasonOnCard), p.runsLine()}
	about = append(about, p.progressLine())
	shown, shortened := shorten(body, sharedOnCard-len(title.Text)-len(relay.Lines(slices.Concat(about, outside)...).String()))
	card := relay.Card{Subject: p.ID}
	if shortened { // nobody has to press Details to have seen all that they approve
		card.Preface = slices.Concat(channel.Text{relay.Line(relay.Strong("Details of " + p.ID + " in full"))}, body)
		shown = append(shown, relay.Line("Shortened here. ", relay.Command("details "+p.ID), " has it in full."))
	}
	if p.State != Pending {
		verdict := []channel.Block{relay.Line(title, " · ", relay.Strong(p.Headline()), " · ", p.ID), relay.Line(text.Sentence(p.History()))}
		head := paragraph(slices.Concat(verdict, about)...)
		if p.State == Running && p.Facts.TimeLimit > worthWatching {
			head = append(head, relay.Line("⏳ It is running, for up to ", text.Duration(p.Facts.TimeLimit), ". ", TailOrKill(p.ID)))
		}
		card.Text = slices.Concat(head, shown, paragraph(outside...))
		return card
	}
	head := slices.Insert(about, 0, relay.Line(title, " · ", p.ID))
	card.Text = slices.Concat(paragraph(head...), shown, paragraph(slices.Concat(outside, p.terms())...))
	card.Choices = p.choices()
	return card
}

// terms are the lines that matter only until the decision.
func (p *Proposal) terms() []channel.Block {
	terms := []channel.Block{p.staleAdvice(), p.requesterLine()}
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
	return terms
}

func (p *Proposal) choices() []relay.Choice {
	choices := []relay.Choice{
		{Label: "Approve", Verb: string(Yes), Tone: channel.Positive, NotFor: p.Barred()},
		{Label: "Reject", Verb: string(No), Hint: "[reason]", Tone: channel.Negative},
	}
	choices = append(choices, p.grantChoices()...)
	return append(choices, relay.Choice{Label: "Details", Verb: "details", Target: p.ID})
}

// Explain returns what Details shows a person: all that the card says, unshortened, and all that it leaves out.
func (s *Service) Explain(p Proposal, viewer string) channel.Text {
	head := paragraph(relay.Line(relay.Strong("Details of "+p.ID), " · ", inert(p.title(), longestTitleOnCard, 0)),
		p.purposeLine(longestFullReason), p.reasonLine(longestFullReason))
	facts := []channel.Block{relay.Line("Why: ", p.Why, ".")}
	if p.Opinion != "" {
		facts = append(facts, relay.Line(text.Line(markup.Visible(p.Opinion), longestFullReason)))
	}
	if p.State == Pending {
		if who := p.Restriction(); who != "" {
			facts = append(facts, relay.Line("Who decides: ", who))
		}
		facts = append(facts, relay.Line("Expires: ", text.Time(p.ExpiresAt, s.config().Zone)))
	} else {
		facts = append(facts, relay.Line(text.Sentence(p.History())), p.progressLine())
	}
	if p.State == Pending && p.Grantable {
		facts = append(facts, relay.Line("Always allow: ", relay.Excerpt(p.grant().Covers(), longestFullReason), p.GrantException()))
	}
	if p.State == Pending && p.OffersTerm() {
		facts = append(facts, relay.Line(p.TermsAllow()))
	}
	facts = append(facts, relay.Line("Tool: ", relay.Excerpt(p.Tool, longestTitle)), relay.Line("Digest: ", relay.Mono(p.Digest)))
	return slices.Concat(head, p.Provenance(viewer), paragraph(facts...), p.Details())
}

// paragraph joins those lines that are not empty. Without any, it is no paragraph.
func paragraph(lines ...channel.Block) channel.Text {
	if lines = slices.DeleteFunc(lines, func(line channel.Block) bool { return len(line.Spans) == 0 }); len(lines) == 0 {
		return nil
	}
	return channel.Text{relay.Lines(lines...)}
}

// tappable matches what a messenger may turn into a link, a mention or a command.
var tappable = regexp.MustCompile(`[/@#\\]|[^\s\d][.:。]\S|[.。]\pL|\d\.\d+\.\d`)

// inert shows text that others had a hand in, on one line. It has the given style, unless only a
// fixed-width font keeps a messenger from acting on it.
func inert(content string, limit int, style channel.Style) channel.Span {
	span := relay.Excerpt(content, limit)
	if !tappable.MatchString(span.Text) {
		span.Style = style
	}
	return span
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

// History says what has become of the proposal, in words that follow "it was".
func (p *Proposal) History() string {
	approved := p.Consent()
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

// Consent says who has approved a call that may run, or else why it needed nobody.
func (p *Proposal) Consent() string {
	if len(p.Votes) == 0 {
		return "allowed, because " + p.Why + p.grantHistory()
	}
	return "approved by " + p.voters(true) + p.grantHistory()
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
