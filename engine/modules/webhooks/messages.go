package webhooks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/engine/internal/workflow"
	"countersign/store/text"
	"countersign/taskboard"
)

// These are how many different titles a summary lists.
const (
	tallyInChat   = 8
	tallyForAgent = 100
)

func (in intake) post(t taskboard.Task, lines []channel.Block) error {
	return in.Workflow.Report(in.tx, t, relay.Outgoing{Kind: relay.Notice, Subject: t.ID, Text: channel.Text{relay.Lines(lines...)}})
}

// opening returns the message that starts a task's thread. unable is why the task has gone to people, if it has.
func (in intake) opening(t taskboard.Task, d delivery, unable error) ([]channel.Block, error) {
	sign := "📨 "
	if kinds[in.hook.Kind].alerts {
		sign = "🔥 "
	}
	lines := []channel.Block{relay.Line(sign, workflow.Heading(t))}
	for _, detail := range d.Details {
		lines = append(lines, relay.Line(markup.Visible(detail)))
	}
	pauses, err := workflow.LoadPauses(in.tx)
	switch {
	case unable != nil:
		return append(lines, relay.Line("⚠️ No agent is on it, so a person must be: ", unable.Error(), ".")), err
	case pauses.Covers(t.Assignee):
		return append(lines, relay.Line("⚠️ ", t.Assignee, " is paused or quarantined, so nobody is on it yet.")), err
	}
	return append(lines, relay.Line(t.Assignee, " is on it.")), err
}

// An ending words the way in which an event has ended.
type ending struct {
	sign, word string
	// reason completes "It was withdrawn, because".
	reason string
	// doubt is set if the trouble may still be there.
	doubt string
}

func (in intake) endingOf(d delivery) ending {
	switch {
	case d.vanished:
		return ending{
			sign: "ℹ️ ", word: "Dropped out", reason: "the sender no longer lists the alert",
			doubt: "The sender no longer lists the alert. It may have resolved, or been silenced.",
		}
	case kinds[in.hook.Kind].alerts:
		return ending{sign: "✅ ", word: "Resolved", reason: "the alert has resolved"}
	}
	return ending{sign: "✅ ", word: "Closed", reason: "the webhook " + in.hook.name + " has reported that it is over"}
}

func (in intake) closing(t taskboard.Task, e event, how ending, effect workflow.EventEnding) []channel.Block {
	lines := []channel.Block{relay.Line(how.sign, how.word, " after ", text.Duration(in.tx.Now.Sub(e.FirstAt)), ": ", workflow.Heading(t))}
	if how.doubt != "" {
		lines = append(lines, relay.Line(how.doubt))
	}
	if effect.Withdrawn > 0 {
		lines = append(lines, relay.Line("Withdrawn before it ran: ", text.Count(effect.Withdrawn, "action"), "."))
	}
	if effect.Canceled {
		lines = append(lines, relay.Line("The task is canceled."))
	}
	return lines
}

func (in intake) stillOpen(t taskboard.Task) []channel.Block {
	word := "open"
	if kinds[in.hook.Kind].alerts {
		word = "firing"
	}
	return []channel.Block{
		relay.Line("⚠️ Still ", word, ": ", workflow.Heading(t)),
		relay.Line("Its task ended ", text.Duration(in.tx.Now.Sub(t.FinishedAt)), " ago. ", relay.Command("reopen "+t.ID), " starts it again."),
	}
}

// tally returns a line for each of the commonest titles, and one for the rest.
func tally(titles []string, limit int) (lines []string) {
	counts := map[string]int{}
	for _, title := range titles {
		counts[title]++
	}
	rest := len(titles)
	for _, title := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) }) {
		if len(lines) == limit {
			return append(lines, fmt.Sprintf("• %d others", rest))
		}
		lines, rest = append(lines, fmt.Sprintf("• %d × %s", counts[title], markup.Visible(title))), rest-counts[title]
	}
	return lines
}
