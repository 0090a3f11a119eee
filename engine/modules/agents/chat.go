package agents

import (
	"countersign/channel"
	"countersign/engine/commands"
)

// ChatCommands implements [commands.Chatter].
func (Module) ChatCommands() []commands.Command {
	return []commands.Command{
		{After: "agent", Name: "trial", Args: "AGENT [TEXT]", Help: "check an agent, and give it a dry run", NeedsArgs: true, GoesStale: true, Run: trialInChat},
		{After: "agent", Name: "activate", Args: "AGENT", Help: "propose that a draft is put to work", NeedsArgs: true, GoesStale: true, Run: activateInChat},
	}
}

func trialInChat(r *commands.Request) (channel.Text, error) {
	id, prompt := commands.FirstWord(r.Args)
	t, err := Trial(r.Host, r.Tx, r.By, r.Address(), id, prompt, 0)
	return commands.Say("Task ", t.ID, " gives ", t.Assignee, " a trial. Its report will come here."), err
}

func activateInChat(r *commands.Request) (channel.Text, error) {
	p, err := proposeActivation(r.Host, r.Tx, r.By, r.Address(), r.Args)
	return commands.Say(p.ID, " waits for approval: ", p.Summary, ". The outcome will come here."), err
}
