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
func (r *Request) withQuarantines(text channel.Text, agents ...string) (channel.Text, error) {
	all, err := guard.Quarantines(r.Tx)
	for _, q := range all {
		if len(agents) == 0 || slices.Contains(agents, q.Agent) {
			text = append(text, relay.Line(q.Agent, " is quarantined, and starts nothing until that is lifted on the admin page."))
		}
	}
	return text, err
}

func (r *Request) pause() (channel.Text, error) {
	return Say("Paused ", cmp.Or(r.Args, "all agents"), ". A step under way finishes, and nothing further starts until ",
		relay.Command(strings.TrimSpace("resume "+r.Args)), "."), r.Control.Pause(r.Tx, r.By, r.Args)
}

func (r *Request) resume() (channel.Text, error) {
	if err := r.Control.Resume(r.Tx, r.By, r.Args); err != nil {
		return nil, err
	}
	pauses, err := journal.LoadPauses(r.Tx)
	if err != nil {
		return nil, err
	}
	reply := Say("Resumed ", cmp.Or(r.Args, "all agents"), ".")
	if pauses.All {
		reply = append(reply, relay.Line("Other work stays paused until ", relay.Command("resume"), "."))
	}
	return r.withQuarantines(reply, strings.Fields(strings.ToLower(r.Args))...)
}

// WithPauseNote adds to a reply that the agents' work waits, if they are paused or quarantined.
func (r *Request) WithPauseNote(reply channel.Block, agents []string) (channel.Text, error) {
	pauses, err := journal.LoadPauses(r.Tx)
	if pauses.Covers(agents...) {
		reply = relay.Lines(reply, relay.Line("Work is paused, so it waits for ", relay.Command("resume"), "."))
	}
	if err != nil || len(agents) == 0 {
		return channel.Text{reply}, err
	}
	return r.withQuarantines(channel.Text{reply}, agents...)
}
