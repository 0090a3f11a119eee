package workflow

import (
	"errors"
	"slices"
	"strings"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/taskboard"
)

// collect looks at a collector after one of its parts has ended. It leaves in_progress
// in the same transaction in which its rule is settled, so it is settled once.
func (f *Workflow) collect(tx *store.Tx, by audit.Actor, collector, part taskboard.Task) error {
	if err := taskboard.StopAwaiting(tx, collector.ID, part.ID); err != nil {
		return err
	}
	tally, err := taskboard.TallyOf(tx, collector)
	if err != nil || tally.Status == taskboard.InProgress {
		return err
	}
	var content channel.Text
	var result []string
	if tally.Status == taskboard.Failed {
		content, result = channel.Text{relay.Line(relay.Strong("⚠️ The task failed"), ": ", tally.Reason, ".")}, []string{text.Sentence(tally.Reason)}
	}
	worthTelling := tally.Status == taskboard.Failed || !collector.Scheduled
	for _, p := range tally.Parts {
		source, err := resultSource(tx, p)
		if err := errors.Join(err, taint.Result(collector.ID).Mark(tx, source)); err != nil {
			return err
		}
		body, said := "No longer needed, so it was canceled.", false
		switch {
		case p.Status == taskboard.Done && p.Result == "":
			body = "Nothing to report."
		case p.Status == taskboard.Done:
			body, said = p.Result, true
		case p.Status.Ended():
			body, said = text.Sentence(string(p.Status)+": "+p.Result), true
		}
		worthTelling = worthTelling || said
		name := channel.Block{Kind: channel.HeadingBlock, Spans: []channel.Span{{Text: strings.TrimPrefix(p.Assignee, "@")}}}
		content = slices.Concat(content, channel.Text{name}, relay.Prose(p.Assignee, body))
		result = append(result, "## "+p.Assignee+"\n"+body)
	}
	if worthTelling && !collector.Quiet() {
		if err := f.postResult(tx, collector, content, nil); err != nil {
			return err
		}
	}
	if tally.Status == taskboard.Failed || !worthTelling {
		return f.EndTask(tx, by, collector.ID, tally.Status, strings.Join(result, "\n\n"))
	}
	return f.finish(tx, by, collector, strings.Join(result, "\n\n"))
}
