package runbook

import (
	"strings"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/commands"
	"countersign/engine/control"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/scrub"
	"countersign/store/text"
)

// ChatCommands implements [commands.Chatter].
func (Module) ChatCommands() []commands.Command {
	return []commands.Command{
		{After: "snooze", Name: "run", Args: "[RUNBOOK] [key=value]", Help: "run a runbook, or list them", GoesStale: true, For: mayRunSome, Run: runCommand},
		{After: "snooze", Name: "tail", Args: "[ID]", Help: "show a running runbook's output, or list them", Run: tailCommand},
		{After: "snooze", Name: "kill", Args: "[ID]", Help: "end a running runbook", GoesStale: true, Run: killCommand},
	}
}

func runCommand(r *commands.Request) (channel.Text, error) {
	name, typed := commands.FirstWord(r.Args)
	if name == "" {
		return listInChat(r), nil
	}
	p, joined, err := stage(r.Host, r.Tx, r.By, r.Address(), name, typed)
	if err != nil {
		return nil, err
	}
	standing := " is about to run: "
	switch {
	case joined:
		standing = " is open already, and will not run twice: "
	case p.State == approvals.Pending:
		standing = " waits for approval: "
	}
	reply := relay.Lines(relay.Line(relay.Strong(p.ID), standing, relay.Mono(p.Summary)), relay.Line("The outcome will come here."))
	if limit := configOf(r.Settings().Tables).timeLimit(strings.ToLower(name)); limit > defaultTimeout && p.State != approvals.Pending {
		reply = relay.Lines(reply, relay.Line("It may run for up to ", text.Duration(limit), "."), approvals.TailOrKill(p.ID))
	}
	return r.WithPauseNote(reply, []string{p.Agent})
}

func listInChat(r *commands.Request) channel.Text {
	config := configOf(r.Settings().Tables)
	var rows []channel.Block
	for _, name := range runnable(r.Host, r.Tx, r.By.Person) {
		each := config[name]
		rows = append(rows, relay.Line(relay.Command(strings.TrimSpace("run "+name+" "+each.Usage())), strings.TrimSuffix(" – "+each.Description, " – ")))
	}
	if len(rows) == 0 {
		return commands.Say("There is no runbook that you can run. The operator defines them under [runbooks] in countersign.toml.")
	}
	return commands.Listing("Runbooks", rows, "countersign runbooks list")
}

// stage calls a runbook for a person, under the instance's policy and without a model.
// The outcome goes to their chat. It reports whether the identical call was open already.
func stage(h *module.Host, tx *store.Tx, by control.Actor, at relay.Address, name, typed string) (p approvals.Proposal, joined bool, err error) {
	config, person := configOf(h.Settings().Tables), by.Person.Name
	name = strings.ToLower(name)
	r, found := config[name]
	switch closed := config.closedTo(by.Person, name); {
	case !found:
		return p, false, refusal.Errorf("there is no runbook %q; %s", text.Line(name, 60), text.Suggest(name, runnable(h, tx, by.Person)))
	case closed == name:
		return p, false, refusal.Errorf("you may not run %s; the operator can add %s to its `people`", name, person)
	case closed != "":
		return p, false, refusal.Errorf("you may not run %s, which is a step of %s; the operator can add %s to the step's `people`", closed, name, person)
	case strings.Contains(tx.Scrub(typed), scrub.Mask): // a message arrives with its secrets masked
		return p, false, refusal.Errorf("a value holds a secret, so nothing was run; a runbook gets secrets through its `env`")
	}
	args, err := r.Typed(typed)
	if err != nil {
		return p, false, err
	}
	if args, err = approvals.Canonical(args); err != nil {
		return p, false, err
	}
	plan, err := config.plan(tx, name, args)
	if err != nil {
		return p, false, err
	}
	return h.Control.StageManual(tx, by, at, toolName(name), args, plan)
}
