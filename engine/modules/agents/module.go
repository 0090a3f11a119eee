// Package agents lets people and agents create, try, edit, activate and inspect agents.
//
// An agent can make a draft, which does no work. Every other change to what defines an
// agent is a proposal, and no policy or grant makes it automatic.
package agents

import (
	"countersign/channel"
	"countersign/engine/commands"
	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/engine/modules/agents/agentadmin"
)

const (
	managerSet   = "agents"
	inspectorSet = "inspector"
)

// Module is the feature "agents".
type Module struct{}

// Name implements [module.Module].
func (Module) Name() string { return "agents" }

// Toolsets implements [module.ToolProvider].
func (Module) Toolsets(h *module.Host, _ instance.Tables) []module.Toolset {
	return []module.Toolset{
		{Set: manager(h), Includes: []string{inspectorSet}, Manual: func(_, tool string) bool { return tool == agentadmin.ActivateTool }},
		{Set: inspector(h)},
	}
}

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
	p, err := ProposeActivation(r.Host, r.Tx, r.By, r.Address(), r.Args)
	return commands.Say(p.ID, " waits for approval: ", p.Summary, ". The outcome will come here."), err
}
