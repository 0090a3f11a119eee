package commands

import (
	"fmt"
	"strings"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/store/text"
)

func (r *request) status() (channel.Text, error) {
	s, err := r.control.Status(r.tx, true)
	if err != nil {
		return nil, err
	}
	return append(append(channel.Text{r.channelLines(s), r.agentLines(s)}, r.serverLines(s)...),
		relay.Lines(
			relay.Line(relay.Strong("Work")),
			relay.Line(text.Count(s.OpenTasks, "open task"), ", ", s.PendingApprovals, " waiting for approval"),
			deliveryLine(s.Deliveries)),
	), nil
}

func (r *request) channels() (channel.Text, error) {
	s, err := r.control.Status(r.tx, true)
	return channel.Text{r.channelLines(s), deliveryLine(s.Deliveries)}, err
}

func (r *request) agents() (channel.Text, error) {
	s, err := r.control.Status(r.tx, true)
	return channel.Text{r.agentLines(s), relay.Line(relay.Command("agent NAME"), " chooses who answers you here.")}, err
}

func deliveryLine(c relay.Counts) channel.Block {
	return relay.Line(fmt.Sprintf("Deliveries: %d pending, %d failed, %d unknown", c.Pending, c.Failed, c.Unknown))
}

func (r *request) channelLines(s control.Status) channel.Block {
	lines := []channel.Block{relay.Line(relay.Strong("Channels"))}
	for _, h := range s.Channels {
		if h.State == channel.OK {
			lines = append(lines, relay.Line("• ", h.Name, ": ok"))
			continue
		}
		lines = append(lines,
			relay.Line("• ", h.Name, ": ", relay.Strong(string(h.State)), " since ", text.Time(h.Since, r.control.Agents().Zone), ". ", h.Cause),
			relay.Line("   What to do: ", h.Remedy))
	}
	return relay.Lines(lines...)
}

func (r *request) agentLines(s control.Status) channel.Block {
	lines := []channel.Block{relay.Line(relay.Strong("Agents"))}
	for _, a := range s.Agents {
		line := "• " + a.ID + ": " + a.State
		if a.Runs > 0 {
			line += ", " + text.Count(a.Runs, "run") + " under way"
		}
		if a.Description != "" {
			line += " – " + text.Line(r.tx.Scrub(a.Description), 120)
		}
		lines = append(lines, relay.Line(line))
	}
	return relay.Lines(lines...)
}

func (r *request) serverLines(s control.Status) channel.Text {
	if len(s.Servers) == 0 {
		return nil
	}
	lines := []channel.Block{relay.Line(relay.Strong("MCP servers"))}
	for _, server := range s.Servers {
		if server.Cause == "" {
			lines = append(lines, relay.Line("• ", server.Name, ": ", server.Brief()))
			continue
		}
		lines = append(lines,
			relay.Line("• ", server.Name, ": ", relay.Strong(server.State), " since ", text.Time(server.Since, r.control.Agents().Zone), ". ", server.Cause),
			relay.Line("   What to do: ", server.Remedy))
		for line := range strings.Lines(server.Output) {
			lines = append(lines, relay.Line("   ", relay.Mono(strings.TrimSpace(line))))
		}
	}
	return channel.Text{relay.Lines(lines...)}
}

func (r *request) budget() (channel.Text, error) {
	b, err := r.control.Budget(r.tx)
	var rows []channel.Block
	for _, line := range b.Agents {
		rows = append(rows, relay.Line("• ", line.Agent, ": ", line))
	}
	content := listing("Spent today: "+b.String(), rows, "countersign budget")
	if b.Waiting > 0 {
		content = append(content, relay.Line("Waiting for the budget: ", text.Count(b.Waiting, "run"), "."))
	}
	return content, err
}
