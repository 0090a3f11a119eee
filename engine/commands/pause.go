package commands

import (
	"cmp"
	"slices"
	"strings"

	"countersign/approvals/guard"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
)

// withQuarantines adds to a reply which of the agents stay held by a quarantine. None means all.
func (r *request) withQuarantines(text channel.Text, agents ...string) (channel.Text, error) {
	all, err := guard.Quarantines(r.tx)
	for _, q := range all {
		if len(agents) == 0 || slices.Contains(agents, q.Agent) {
			text = append(text, relay.Line(q.Agent, " is quarantined, and starts nothing until that is lifted on the admin page."))
		}
	}
	return text, err
}

func (r *request) pause() (channel.Text, error) {
	return say("Paused ", cmp.Or(r.args, "all agents"), ". A step under way finishes, and nothing further starts until ",
		relay.Command(strings.TrimSpace("resume "+r.args)), "."), r.control.Pause(r.tx, r.by, r.args)
}

func (r *request) resume() (channel.Text, error) {
	if err := r.control.Resume(r.tx, r.by, r.args); err != nil {
		return nil, err
	}
	pauses, err := journal.LoadPauses(r.tx)
	if err != nil {
		return nil, err
	}
	reply := say("Resumed ", cmp.Or(r.args, "all agents"), ".")
	if pauses.All {
		reply = append(reply, relay.Line("Other work stays paused until ", relay.Command("resume"), "."))
	}
	return r.withQuarantines(reply, strings.Fields(strings.ToLower(r.args))...)
}

// withPauseNote adds to a reply that the agents' work waits, if they are paused or quarantined.
func (r *request) withPauseNote(reply channel.Block, agents []string) (channel.Text, error) {
	pauses, err := journal.LoadPauses(r.tx)
	if pauses.Covers(agents...) {
		reply = relay.Lines(reply, relay.Line("Work is paused, so it waits for ", relay.Command("resume"), "."))
	}
	if err != nil || len(agents) == 0 {
		return channel.Text{reply}, err
	}
	return r.withQuarantines(channel.Text{reply}, agents...)
}
