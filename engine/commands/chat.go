package commands

import (
	"errors"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store/audit"
	"countersign/store/text"
)

func (r *Request) agent() (channel.Text, error) {
	if r.Args == "" {
		a, err := r.chatAgent()
		if err != nil {
			return nil, err
		}
		return Say(relay.Strong(a.ID), " answers you here. ", relay.Command("agent NAME"), " changes that."), nil
	}
	a, err := r.Agents().For(r.From.Name, r.Args)
	if err != nil {
		return nil, err
	}
	return Say(relay.Strong(a.ID), " now answers you here."), errors.Join(journal.SetChatAgent(r.Tx, r.Address(), a.ID),
		audit.Append(r.Tx, r.By.Audit, "chat.agent", a.ID, audit.Detail{"chat": r.Address().String()}))
}

func (r *Request) startOver() (channel.Text, error) {
	return Say("Your next message starts a fresh conversation."), errors.Join(journal.CloseAt(r.Tx, r.Address()),
		audit.Append(r.Tx, r.By.Audit, "chat.new", r.Address().String(), nil))
}

func (r *Request) stop() (channel.Text, error) {
	calls, err := r.stopManual()
	if err != nil {
		return nil, err
	}
	runs, messages, err := r.Control.Stop(r.Tx, r.By, r.Address())
	switch {
	case runs == 0 && messages == 0 && len(calls) > 0:
		return calls, err
	case runs == 0 && messages == 0:
		return Say("Nothing is running for you here. ", relay.Command("cancel ID"), " ends a task that waits."), err
	case messages == 0:
		return append(calls, relay.Line("Stopped ", text.Count(runs, "run"), ".")), err
	}
	return append(calls, relay.Line("Stopped ", text.Count(runs, "run"), " and dropped ", text.Count(messages, "waiting message"), ".")), err
}

// stopManual withdraws the person's own calls at this place, and says what became of each.
func (r *Request) stopManual() (channel.Text, error) {
	calls, err := r.Workflow.StopManual(r.Tx, r.By.Audit, r.Address())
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
