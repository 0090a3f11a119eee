package markets

import (
	"slices"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/commands"
	"countersign/engine/instance"
)

// ChatCommands implements [commands.Chatter].
func (Module) ChatCommands() []commands.Command {
	isUsed := func(r *commands.Request) bool {
		return slices.ContainsFunc(r.Agents().Agents, func(a *agent.Agent) bool { return slices.Contains(a.Tools, toolset) })
	}
	return []commands.Command{{After: "snooze", Name: "holdings", Args: "[AGENT]", Help: "show positions and gains", For: isUsed, Run: holdingsInChat}}
}

// holdingsInChat goes by the last known prices, as a command never waits for the network.
func holdingsInChat(r *commands.Request) (reply channel.Text, err error) {
	var v view
	if r.Place.Direct {
		v.Person = r.By.Person.Name
	}
	if r.Args != "" {
		a, err := r.Agents().OpenTo(r.By.Person.Name, r.Args)
		if err != nil {
			return nil, err
		}
		v.Agent = a.ID
	}
	statements, _, err := v.statements(r.Tx, lastKnown(r.Tx, instance.Table[Config](r.Settings().Tables)))
	for _, s := range statements {
		if a := r.Agents().Get(s.Agent); a == nil || !a.Serves(r.By.Person.Name) {
			continue
		}
		var lines []channel.Block
		for _, line := range s.Lines() {
			lines = append(lines, relay.Line(line))
		}
		reply = append(reply, commands.Listing("In "+s.Title(), lines, "countersign holdings positions")...)
	}
	if len(reply) == 0 {
		return commands.Say("There are no holdings here. Tell an agent with the toolset ", relay.Mono(toolset), " what you have bought."), err
	}
	return reply, err
}
