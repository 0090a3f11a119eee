package commands

import (
	"errors"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
)

var _ relay.Pairer = (*handler)(nil)

// HandleUnknown implements [relay.Pairer].
func (d *handler) HandleUnknown(tx *store.Tx, in relay.Incoming) (err error) {
	switch code := people.CodeIn(in.Text); {
	case code == "":
	case !in.Place.Direct:
		_, err = d.burnCode(tx, in, code)
	case !in.Edited && !in.Forwarded: // someone else may have written those
		err = d.Control.Pair(tx, in, code)
	}
	return err
}

// burnCode voids an open pairing code that was sent where it cannot pair: in a room, whose
// members have seen it, or from an account that is someone's already. It says so, and
// reports whether the code was one.
func (d *handler) burnCode(tx *store.Tx, in relay.Incoming, code string) (bool, error) {
	name, open, err := people.Burn(tx, code)
	if err != nil || !open {
		return false, err
	}
	why := "Others can read this chat; send a code only in a direct chat with me."
	if in.Place.Direct {
		why = "This account belongs to " + in.From.Name + " already."
	}
	text := channel.Plain("That pairing code is void now, and nothing was paired. " + why + " The operator can make another.")
	return true, errors.Join(d.Outbox.Post(tx, in.Address(), relay.Outgoing{Kind: relay.Reply, Text: text}),
		audit.Append(tx, audit.System("pairing"), "pairing.voided", name, audit.Detail{"cause": why}))
}
