package workflow

import (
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

func (r *removal) report() (lines []string) {
	add := func(ids []string, before, after string) {
		if len(ids) == 0 {
			return
		}
		list := strings.Join(ids[:min(len(ids), mostRemovalItems)], ", ")
		if more := len(ids) - mostRemovalItems; more > 0 {
			list += " and " + text.Count(more, "other")
		}
		lines = append(lines, before+list+"."+after)
	}
	add(r.paused, "Schedules paused: ", " An approver who reopens one takes it over.")
	add(r.canceled, "Tasks canceled: ", "")
	add(r.withdrawn, "Calls withdrawn: ", "")
	add(r.askedAgain, "Approvals void, and asked for again: ", "")
	add(r.revoked, "Grants revoked: ", "")
	add(r.scripts, "Scripts that they approved, and that now ask before each run: ", "")
	add(r.commented, "Their comments are deleted from: ", "")
	add(r.orphaned, "Tasks that were theirs to do, and still wait: ", " Finish or cancel them.")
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
