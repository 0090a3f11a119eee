package shell

import (
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/commands"
	"countersign/store/text"
)

// ChatCommands implements [commands.Chatter].
func (Module) ChatCommands() []commands.Command {
	return []commands.Command{
		{After: "snooze", Name: "scripts", Args: "[AGENT]", Help: "list the approved scripts", Run: listInChat},
	}
}

// listInChat lists those of the agents that the person may use.
func listInChat(r *commands.Request) (channel.Text, error) {
	settings := r.Settings()
	agents := settings.IDs()
	if r.Args != "" {
		a, err := settings.OpenTo(r.By.Person.Name, r.Args)
		if err != nil {
			return nil, err
		}
		agents = []string{a.ID}
	}
	var rows []channel.Block
	for _, id := range agents {
		if !r.By.IsApprover() && !settings.Get(id).Serves(r.By.Person.Name) {
			continue
		}
		scripts, err := newestScripts(r.Tx, id, 0, commands.ListRows+1)
		if err != nil {
			return nil, err
		}
		for _, s := range scripts {
			var network, void string
			if s.Network {
				network = ", " + networkPhrase(s.reach())
			}
			if s.Void {
				void = "; its approver was removed, so each run needs a person until it is proposed again"
			}
			rows = append(rows, relay.Line("• ", id, ": ", relay.Mono(s.Name), ", version ", s.Version(), network, secretsPhrase(s.Secrets),
				" (", s.Proposal, ", ", text.Time(s.ApprovedAt, settings.Zone), ")", void))
		}
	}
	if len(rows) == 0 {
		return commands.Say("There are no approved scripts. An agent with the toolset shell can propose one."), nil
	}
	return append(commands.Listing("Approved scripts", rows, "countersign scripts list"), relay.Line("The admin page shows and removes them.")), nil
}
