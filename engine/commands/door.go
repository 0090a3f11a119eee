package commands

import (
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
)

// Knock implements [relay.Door].
func (d *Desk) Knock(tx *store.Tx, in relay.Incoming) error {
	// Someone else may have written an edited or forwarded message, so it cannot pair. In a
	// room it has still shown the code, which Pair voids.
	own := !in.Edited && !in.Forwarded
	if code := people.CodeIn(in.Text); code != "" && (own || !in.Place.Direct) {
		return d.control.Pair(tx, in, code)
	}
	return nil
}
