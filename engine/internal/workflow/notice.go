package workflow

import (
	"cmp"
	"strings"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/markup"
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

// Tell posts a notice to where a run's answer will go.
func (f *Workflow) Tell(tx *store.Tx, r journal.Run, c journal.Conversation, text channel.Text) error {
	to, err := replyAddress(tx, c, r.Task)
	if err != nil {
		return err
	}
	return f.Outbox.Post(tx, to, relay.Outgoing{Kind: relay.Notice, Subject: cmp.Or(r.Task, r.ID), Text: text})
}

// ReportUnknown tells people that one of a run's calls may or may not have taken effect.
func (f *Workflow) ReportUnknown(tx *store.Tx, r journal.Run, c journal.Conversation, summary string, o Outcome) error {
	to, err := replyAddress(tx, c, r.Task)
	if err != nil {
		return err
	}
	return f.alarm(tx, to, unknownNotice(r.ID, r.Agent, summary, o))
}

// ReportFailure tells of a failed call that would have had a card, but for a grant or the policy.
func (f *Workflow) ReportFailure(tx *store.Tx, r journal.Run, c journal.Conversation, summary string, o Outcome) error {
	return f.Tell(tx, r, c, failedNotice(r.ID, r.Agent, summary, o).Text)
}

func failedNotice(subject, agent, summary string, o Outcome) relay.Outgoing {
	head := relay.Lines(
		relay.Line(relay.Strong("⚠️ An action failed"), " · ", subject),
		relay.Line(agent, ": ", shown(summary)),
		relay.Line(causeInChat(o)),
	)
	return relay.Outgoing{Kind: relay.Notice, Subject: subject, Text: append(channel.Text{head}, outputOfFailure(subject, o)...)}
}

// unknownNotice tells people of a call that may or may not have taken effect.
func unknownNotice(subject, agent, summary string, o Outcome) relay.Outgoing {
	head := relay.Lines(
		relay.Line(relay.Strong("⚠️ The outcome of an action is unknown"), " · ", subject),
		relay.Line(agent, ": ", shown(summary)),
		relay.Line(causeInChat(o)),
		relay.Line("It will not be retried. Check whether it took effect, and ask again if it did not."),
		relay.Line("Then an approver can send ", relay.Command("dismiss "+subject), " with what happened."),
	)
	return relay.Outgoing{Kind: relay.Notice, Subject: subject, Text: append(channel.Text{head}, outputOfFailure(subject, o)...)}
}

func causeInChat(o Outcome) string {
	return text.Sentence(strings.Join(strings.Fields(markup.Visible(text.Ends(o.Cause(), causeBytes))), " "))
}

func outputOfFailure(subject string, o Outcome) channel.Text {
	if o.Failure == "" {
		return nil
	}
	return excerpt(subject, o.Whole, outputInNotice)
}

// excerpt shows the start and the end of an output, and says where all of it is.
func excerpt(subject, output string, bytes int) channel.Text {
	if output = strings.TrimSpace(output); output == "" {
		return nil
	}
	text := channel.Text{channel.Code("", markup.Visible(text.Ends(output, bytes)))}
	if len(output) > bytes {
		text = append(text, relay.Line("All of it is on the admin page, and in ", relay.Mono("countersign output "+subject), "."))
	}
	return text
}

func shown(summary string) channel.Span {
	return relay.Excerpt(summary, 300)
}

// mostEffects is how many actions a notice lists.
const mostEffects = 10

// runTrouble says why a run could not finish, and what it had done by then, so that
// nobody asks for that again.
func runTrouble(q store.Querier, r journal.Run) (channel.Text, error) {
	headline := "⚠️ " + r.Agent + " could not finish"
	if r.Task != "" {
		headline = "⚠️ Task " + r.Task + " failed: " + r.Agent + " could not finish"
	}
	content := channel.Text{relay.Line(relay.Strong(headline), " (run ", r.ID, ")\n", text.Sentence(r.Cause))}
	calls, err := journal.Calls(q, r)
	if err != nil {
		return nil, err
	}
	var effects []channel.Block
	for _, c := range calls {
		if c.Acts && c.State == journal.CallDone {
			effects = append(effects, relay.Line("• ", shown(c.Summary)))
		}
	}
	proposals, err := approvals.OfTask(q, r.Task, mostEffects)
	for _, p := range proposals {
		if r.Task != "" && (p.State == approvals.Done || p.State == approvals.Running) {
			effects = append(effects, relay.Line("• ", shown(p.Summary), " (", p.ID, ", ", p.State, ")"))
		}
	}
	if len(effects) > 0 {
		lead := relay.Line("Before that it had taken ", text.Count(len(effects), "action"), ":")
		content = append(content, relay.Lines(append([]channel.Block{lead}, effects[:min(len(effects), mostEffects)]...)...))
	}
	return content, err
}
