package flow

import (
	"cmp"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/words"
)

// Tell posts a notice to where a run's answer will go.
func (f *Flow) Tell(tx *store.Tx, r journal.Run, c journal.Conversation, text channel.Text) error {
	to, err := replyAddress(tx, c, r.Task)
	if err != nil {
		return err
	}
	return f.Outbox.Post(tx, to, relay.Letter{Kind: relay.Notice, Subject: cmp.Or(r.Task, r.ID), Text: text})
}

// ReportUnknown tells people that one of a run's calls may or may not have taken effect.
func (f *Flow) ReportUnknown(tx *store.Tx, r journal.Run, c journal.Conversation, summary, cause string) error {
	to, err := replyAddress(tx, c, r.Task)
	if err != nil {
		return err
	}
	return f.alarm(tx, to, unknownNotice(r.ID, r.Agent, summary, cause))
}

// ReportFailure tells of a failed call that would have had a card, but for a grant or the policy.
func (f *Flow) ReportFailure(tx *store.Tx, r journal.Run, c journal.Conversation, summary, cause string) error {
	return f.Tell(tx, r, c, failedNotice(r.ID, r.Agent, summary, cause).Text)
}

func failedNotice(subject, agent, summary, cause string) relay.Letter {
	return relay.Letter{Kind: relay.Notice, Subject: subject, Text: channel.Text{relay.Lines(
		relay.Line(relay.Strong("⚠️ An action failed"), " · ", subject),
		relay.Line(agent, ": ", shown(summary)),
		relay.Line(words.Sentence(words.Line(cause, 400))),
	)}}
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
	text := channel.Text{relay.Line(relay.Strong(headline), " (run ", r.ID, ")\n", words.Sentence(r.Cause))}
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
		lead := relay.Line("Before that it had taken ", words.Count(len(effects), "action"), ":")
		text = append(text, relay.Lines(append([]channel.Block{lead}, effects[:min(len(effects), mostEffects)]...)...))
	}
	return text, err
}
