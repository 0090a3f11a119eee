package commands

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"countersign/approvals/guard"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/internal/journal"
	"countersign/engine/module"
	"countersign/store/text"
)

func (r *Request) status() (channel.Text, error) {
	s, err := r.Control.Status(r.Tx, true)
	if err != nil {
		return nil, err
	}
	statuses, err := r.Statuses(r.Tx, true)
	if err != nil {
		return nil, err
	}
	return append(append(channel.Text{r.channelLines(s), r.agentLines(s)}, r.moduleLines(statuses)...),
		relay.Lines(
			relay.Line(relay.Strong("Work")),
			relay.Line(text.Count(s.OpenTasks, "open task"), ", ", s.PendingApprovals, " waiting for approval"),
			deliveryLine(s.Deliveries)),
	), nil
}

func (r *Request) channels() (channel.Text, error) {
	s, err := r.Control.Status(r.Tx, true)
	return channel.Text{r.channelLines(s), deliveryLine(s.Deliveries)}, err
}

func (r *Request) agents() (channel.Text, error) {
	s, err := r.Control.Status(r.Tx, true)
	return channel.Text{r.agentLines(s), relay.Line(relay.Command("agent NAME"), " chooses who answers you here.")}, err
}

func deliveryLine(c relay.Counts) channel.Block {
	return relay.Line(fmt.Sprintf("Deliveries: %d pending, %d failed, %d unknown", c.Pending, c.Failed, c.Unknown))
}

func (r *Request) channelLines(s control.Status) channel.Block {
	lines := []channel.Block{relay.Line(relay.Strong("Channels"))}
	for _, h := range s.Channels {
		if h.State == channel.OK {
			lines = append(lines, relay.Line("• ", h.Name, ": ok"))
			continue
		}
		lines = append(lines,
			relay.Line("• ", h.Name, ": ", relay.Strong(string(h.State)), " since ", text.Time(h.Since, r.Settings().Zone), ". ", h.Cause),
			relay.Line("   What to do: ", h.Remedy))
	}
	return relay.Lines(lines...)
}

func (r *Request) agentLines(s control.Status) channel.Block {
	lines := []channel.Block{relay.Line(relay.Strong("Agents"))}
	for _, a := range s.Agents {
		line := "• " + a.ID + ": " + a.State
		if a.Runs > 0 {
			line += ", " + text.Count(a.Runs, "run") + " under way"
		}
		if a.Description != "" {
			line += " – " + text.Line(r.Tx.Scrub(a.Description), 120)
		}
		lines = append(lines, relay.Line(line))
	}
	return relay.Lines(lines...)
}

func (r *Request) moduleLines(statuses []module.Status) (reply channel.Text) {
	for _, s := range statuses {
		lines := []channel.Block{relay.Line(relay.Strong(s.Noun + "s"))}
		for _, part := range s.Parts {
			if part.Cause == "" {
				lines = append(lines, relay.Line("• ", part.Name, ": ", part.Brief))
				continue
			}
			lines = append(lines,
				relay.Line("• ", part.Name, ": ", relay.Strong(part.State), " since ", text.Time(part.Since, r.Settings().Zone), ". ", part.Cause),
				relay.Line("   What to do: ", part.Remedy))
			for line := range strings.Lines(part.Output) {
				lines = append(lines, relay.Line("   ", relay.Mono(strings.TrimSpace(line))))
			}
		}
		if len(s.Parts) > 0 {
			reply = append(reply, relay.Lines(lines...))
		}
	}
	return reply
}

func (r *Request) budget() (channel.Text, error) {
	b, err := r.Control.Budget(r.Tx)
	var rows []channel.Block
	for _, line := range b.Agents {
		rows = append(rows, relay.Line("• ", line.Agent, ": ", line))
	}
	content := Listing("Spent today: "+b.String(), rows, "countersign budget")
	if b.Waiting > 0 {
		content = append(content, relay.Line("Waiting for the budget: ", text.Count(b.Waiting, "run"), "."))
	}
	return content, err
}

// withQuarantines adds to a reply which of the agents stay held by a quarantine. None means all.
func (r *Request) withQuarantines(content channel.Text, agents ...string) (channel.Text, error) {
	all, err := guard.Quarantines(r.Tx)
	for _, q := range all {
		if len(agents) == 0 || slices.Contains(agents, q.Agent) {
			content = append(content, relay.Line(q.Agent, " is quarantined, and starts nothing until that is lifted on the admin page."))
		}
	}
	return content, err
}

func (r *Request) pause() (channel.Text, error) {
	if id, isTask := r.Control.TaskToSwitch(r.Tx, r.By, r.Args); isTask {
		return r.switchTimed(id, "paused", r.Control.PauseTimed)
	}
	reply := Say("Paused ", cmp.Or(r.Args, "all agents"), ". A step under way finishes, and nothing further starts until ",
		relay.Command(strings.TrimSpace("resume "+r.Args)), ".")
	return append(reply, r.namesake()...), r.Control.Pause(r.Tx, r.By, r.Args)
}

func (r *Request) resume() (channel.Text, error) {
	if id, isTask := r.Control.TaskToSwitch(r.Tx, r.By, r.Args); isTask {
		return r.switchTimed(id, "resumed", r.Control.ResumeTimed)
	}
	if err := r.Control.Resume(r.Tx, r.By, r.Args); err != nil {
		return nil, err
	}
	pauses, err := journal.LoadPauses(r.Tx)
	if err != nil {
		return nil, err
	}
	reply := append(Say("Resumed ", cmp.Or(r.Args, "all agents"), "."), r.namesake()...)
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
