package commands

import (
	"strings"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
)

func (r *request) runRunbook() (channel.Text, error) {
	name, typed := firstWord(r.args)
	if name == "" {
		return r.runbooks(), nil
	}
	p, joined, err := r.control.RunRunbook(r.tx, r.by, r.Address(), name, typed)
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
	return r.withPauseNote(reply, []string{p.Agent})
}

func (r *request) runbooks() channel.Text {
	shelf := r.control.Agents().Runbooks
	var rows []channel.Block
	for _, name := range shelf.Names() {
		if each := shelf[name]; each.Serves(r.by.Person.Name) {
			rows = append(rows, relay.Line(relay.Command(strings.TrimSpace("run "+name+" "+each.Usage())), strings.TrimSuffix(" – "+each.Description, " – ")))
		}
	}
	if len(rows) == 0 {
		return say("There is no runbook that you can run. The operator defines them under [runbooks] in countersign.toml.")
	}
	return listing("Runbooks", rows, "countersign runbooks list")
}

func (r *request) stopRunbooks() (channel.Text, error) {
	calls, err := r.control.StopRunbooks(r.tx, r.by, r.Address())
	var text channel.Text
	for _, p := range calls {
		standing := " stays open, as you asked for it in another chat too; stop it there."
		switch p.State {
		case approvals.Withdrawn:
			standing = " is withdrawn, and will not run."
		case approvals.Running:
			standing = " has started, and cannot be called back. The outcome will come here."
		}
		text = append(text, relay.Line(relay.Strong(p.ID), standing))
	}
	return text, err
}
