package workflow

import (
	"slices"
	"strings"

	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// mostRemovalItems is how many ids one line of a removal's report lists.
const mostRemovalItems = 20

// listLine returns one line that lists the ids, or none if there are none.
func listLine(ids []string, before, after string) []string {
	if len(ids) == 0 {
		return nil
	}
	list := strings.Join(ids[:min(len(ids), mostRemovalItems)], ", ")
	if more := len(ids) - mostRemovalItems; more > 0 {
		list += " and " + text.Count(more, "other")
	}
	return []string{before + list + "." + after}
}

func (r *removal) report() []string {
	lines := slices.Concat(
		listLine(r.paused, "Schedules paused: ", " An approver who reopens one takes it over."),
		listLine(r.canceled, "Tasks canceled: ", ""),
		listLine(r.withdrawn, "Calls withdrawn: ", ""),
		listLine(r.askedAgain, "Approvals void, and asked for again: ", ""),
		listLine(r.revoked, "Grants revoked: ", ""),
		r.voided,
		listLine(r.commented, "Their comments are deleted from: ", ""),
		listLine(r.orphaned, "Tasks that were theirs to do, and still wait: ", " Finish or cancel them."))
	if r.runs > 0 {
		lines = append(lines, "Stopped: "+text.Count(r.runs, "run")+".")
	}
	return lines
}

func (f *Workflow) tellOfRemoval(tx *store.Tx, names, report []string) error {
	if len(report) == 0 {
		return nil
	}
	headline := "⚠️ Access has ended for someone who was removed earlier"
	if len(names) > 0 {
		headline = "⚠️ Access has changed for " + strings.Join(names, ", ")
	}
	lines := []channel.Block{relay.Line(relay.Strong(headline))}
	for _, line := range report {
		lines = append(lines, relay.Line(markup.Visible(line)))
	}
	if err := audit.Append(tx, audit.System("people"), "person.work_ended", strings.Join(names, ", "), audit.Detail{"report": report}); err != nil {
		return err
	}
	return f.Outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Text{relay.Lines(lines...)}})
}
