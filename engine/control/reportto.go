package control

import (
	"strings"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store/refusal"
	"countersign/taskboard"
)

// MayReportTo keeps members from having the bot write to other people, or to chats that they may not be in.
// The address of the chat in which a person writes carries their name.
func (a Actor) MayReportTo(to relay.Address) error {
	if a.IsApprover() || to.Person == a.Person.Name {
		return nil
	}
	return refusal.Errorf("only an approver can have it go to %s; give the command in that chat, or ask an agent, which sends the approvers a card", to)
}

// Destination reads a report_to that was typed in a chat. Besides an address, it takes "here" and "me".
func Destination(names taskboard.Names, typed string, here relay.Address) (relay.Address, error) {
	switch word := strings.ToLower(strings.TrimSpace(typed)); {
	case word == "here":
		return here, nil
	case word == "me" && here.Person != "":
		return relay.Address{Person: here.Person}, nil
	}
	to, err := names.Address(typed)
	if err == nil && to.String() == here.String() {
		return here, nil
	}
	return to, err
}

// KeepPrivate returns a spec's ReportTo so that what was set up in a direct chat stays private if it goes to
// its requester, or is a reminder for one person. A model task that reports to others is shared, as it must
// not use the requester's private memories and files.
func KeepPrivate(s taskboard.Spec, requester string, private bool) relay.Address {
	if to := s.ReportTo; private && to.Channel == "" && (s.Remind || to.Person == requester) {
		return relay.Address{Person: to.Person, Place: channel.Place{Direct: true}}
	}
	return s.ReportTo
}
