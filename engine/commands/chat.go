package commands

import (
	"errors"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store/audit"
	"countersign/store/text"
)

func (r *request) agent() (channel.Text, error) {
	if r.args == "" {
		a, err := r.chatAgent()
		if err != nil {
			return nil, err
		}
		return say(relay.Strong(a.ID), " answers you here. ", relay.Command("agent NAME"), " changes that."), nil
	}
	a, err := r.control.Agents().For(r.From.Name, r.args)
	if err != nil {
		return nil, err
	}
	return say(relay.Strong(a.ID), " now answers you here."), errors.Join(journal.SetChatAgent(r.tx, r.Address(), a.ID),
		audit.Append(r.tx, r.by.Stamp, "chat.agent", a.ID, audit.Detail{"chat": r.Address().String()}))
}

func (r *request) startOver() (channel.Text, error) {
	return say("Your next message starts a fresh conversation."), errors.Join(journal.CloseAt(r.tx, r.Address()),
		audit.Append(r.tx, r.by.Stamp, "chat.new", r.Address().String(), nil))
}

func (r *request) stop() (channel.Text, error) {
	calls, err := r.stopRunbooks()
	if err != nil {
		return nil, err
	}
	runs, messages, err := r.control.Stop(r.tx, r.by, r.Address())
	switch {
	case runs == 0 && messages == 0 && len(calls) > 0:
		return calls, err
	case runs == 0 && messages == 0:
		return say("Nothing is running for you here. ", relay.Command("cancel ID"), " ends a task that waits."), err
	case messages == 0:
		return append(calls, relay.Line("Stopped ", text.Count(runs, "run"), ".")), err
	}
	return append(calls, relay.Line("Stopped ", text.Count(runs, "run"), " and dropped ", text.Count(messages, "waiting message"), ".")), err
}
