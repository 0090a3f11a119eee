package workflow

import (
	"errors"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/text"
)

// These limits are in bytes.
const (
	causeBytes     = 400
	outputInNotice = 800
	// outputInChat is for a person's own call, whose output is what they asked for.
	outputInChat = 3000
)

// tellOfWait names the run's open proposals to the person who asked for the work in a chat, unless they have
// the card. It is for a run that posts no answer, after which they might hear nothing for hours.
func (w *Workflow) tellOfWait(tx *store.Tx, r journal.Run, c journal.Conversation) error {
	if c.With.Person == "" || c.With.Channel == "" {
		return nil
	}
	calls, err := journal.Calls(tx, r)
	if err != nil {
		return err
	}
	var lines []channel.Block
	for _, call := range calls {
		if call.State != journal.CallStaged {
			continue
		}
		p, err := approvals.Get(tx, call.Proposal)
		if err != nil {
			return err
		}
		copies, err := relay.Copies(tx, p.ID)
		if err != nil {
			return err
		}
		hasCard := slices.ContainsFunc(copies, func(each relay.Copy) bool { return each.To.Person == c.With.Person })
		if p.State == approvals.Pending && !hasCard {
			lines = append(lines, relay.Line("⏳ Sent to the approvers: ", shown(p.Summary), " · ", p.ID))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return w.Tell(tx, r, c, channel.Text{relay.Lines(lines...)})
}

// tellMembersOfDoubt tells the members who have approved a call that its outcome is unknown. They get no operators'
// notices, and an edit of their card makes no sound.
func (w *Workflow) tellMembersOfDoubt(tx *store.Tx, p approvals.Proposal) error {
	everyone, err := people.All(tx)
	for _, person := range everyone {
		approved := slices.ContainsFunc(p.Votes, func(v approvals.Vote) bool { return v.Approves && v.Person == person.Name })
		if !approved || person.Role == people.Approver || person.Name == p.Requester {
			continue
		}
		err = errors.Join(err, w.Outbox.Post(tx, relay.Address{Person: person.Name}, relay.Outgoing{Kind: relay.Notice, Subject: p.ID, Text: channel.Text{
			relay.Lines(relay.Line(relay.Strong("⚠️ The outcome of "+p.ID+", which you approved, is unknown")), relay.Line(shown(p.Summary))),
			relay.Line("Check what it has done before anyone asks again. Its card says where it stopped."),
		}}))
	}
	return err
}

// ReportCall tells of a call that had no card and failed, or whose outcome is unknown. The operators hear of the latter too.
func (w *Workflow) ReportCall(tx *store.Tx, r journal.Run, c journal.Conversation, summary string, o Outcome) error {
	notice := actionNotice(r.ID, r.Agent, summary, o)
	if o.State != approvals.Unknown {
		return w.Tell(tx, r, c, notice.Text)
	}
	t, err := taskOrChat(tx, c, r.Task)
	if err != nil {
		return err
	}
	return w.escalate(tx, t, notice)
}

// actionNotice tells people of a call that has failed, or that may or may not have taken effect.
func actionNotice(subject, agent, summary string, o Outcome) relay.Outgoing {
	headline, advice := "⚠️ An action failed", []channel.Block(nil)
	if o.State == approvals.Unknown {
		headline = "⚠️ The outcome of an action is unknown"
		advice = []channel.Block{
			relay.Line("It will not be retried. Check whether it took effect, and ask again if it did not."),
			relay.Line("Then an approver can send ", relay.Command("dismiss "+subject), " with what happened."),
		}
		if o.hasSteps {
			advice[0] = relay.Line("Nothing more will run. Check what the unknown step has done. Asking again would repeat the steps that are done.")
		}
	}
	lines := []channel.Block{relay.Line(relay.Strong(headline), " · ", subject), relay.Line(agent, ": ", shown(summary)), relay.Line(causeInChat(o))}
	content := channel.Text{relay.Lines(append(lines, advice...)...)}
	if o.Failure != "" {
		content = append(content, excerpt(subject, o.Whole, outputInNotice)...)
	}
	return relay.Outgoing{Kind: relay.Notice, Subject: subject, Text: content}
}

// Notice returns a notice in plain text about a subject, which may be "".
func Notice(subject, content string) relay.Outgoing {
	return relay.Outgoing{Kind: relay.Notice, Subject: subject, Text: channel.Plain(content)}
}

func causeInChat(o Outcome) string {
	return text.Sentence(strings.Join(strings.Fields(markup.Visible(text.Ends(o.Cause(), causeBytes))), " "))
}

// excerpt shows the start and the end of an output, and says where all of it is.
func excerpt(subject, output string, bytes int) channel.Text {
	if output = strings.TrimSpace(output); output == "" {
		return nil
	}
	content := channel.Text{channel.Code("", markup.Visible(text.Ends(output, bytes)))}
	if len(output) > bytes {
		content = append(content, relay.Line(relay.Command("output "+subject), " sends all of it as a file."))
	}
	return content
}

func shown(summary string) channel.Span {
	return relay.Excerpt(summary, 300)
}

const maxEffects = 10

// reportUnfinished tells people why a run could not finish, and what it had done by then, so that
// nobody asks for that again.
func (w *Workflow) reportUnfinished(tx *store.Tx, r journal.Run, c journal.Conversation) error {
	headline := "⚠️ " + r.Agent + " could not finish"
	if r.Task != "" {
		headline = "⚠️ Task " + r.Task + " failed: " + r.Agent + " could not finish"
	}
	content := channel.Text{relay.Line(relay.Strong(headline), " (run ", r.ID, ")\n", text.Sentence(r.Cause))}
	calls, err := journal.Calls(tx, r)
	if err != nil {
		return err
	}
	var effects []channel.Block
	for _, call := range calls {
		if call.Acts && call.State == journal.CallDone {
			effects = append(effects, relay.Line("• ", shown(call.Summary)))
		}
	}
	proposals, err := approvals.OfTask(tx, r.Task, maxEffects)
	if err != nil {
		return err
	}
	for _, p := range proposals {
		if r.Task != "" && (p.State == approvals.Done || p.State == approvals.Running) {
			effects = append(effects, relay.Line("• ", shown(p.Summary), " (", p.ID, ", ", p.State, ")"))
		}
	}
	if len(effects) > 0 {
		lead := relay.Line("Before that it had taken ", text.Count(len(effects), "action"), ":")
		content = append(content, relay.Lines(append([]channel.Block{lead}, effects[:min(len(effects), maxEffects)]...)...))
	}
	return w.Tell(tx, r, c, content)
}
