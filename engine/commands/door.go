package commands

import (
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
)

// Knock implements [relay.Door].
func (d *Desk) Knock(tx *store.Tx, in relay.Incoming) error {
	if code := people.CodeIn(in.Text); code != "" && !in.Edited && !in.Forwarded {
		return d.control.Pair(tx, in, code)
	}
	return nil
}
