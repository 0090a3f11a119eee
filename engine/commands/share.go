package commands

import (
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/workspace"
	"countersign/store/refusal"
)

// share works only in a direct chat, as a room would see the names of private files.
func (r *Request) share() (channel.Text, error) {
	if !r.Place.Direct {
		return nil, refusal.Errorf("files that are sent here are shared already; to share a private one, send this command in your direct chat with me")
	}
	a, err := r.chatAgent()
	if err != nil {
		return nil, err
	}
	if r.Args != "" {
		shared, err := r.Control.ShareFile(r.Tx, r.By, a, unquote(r.Args))
		return Say("Shared. Everyone who uses ", a.ID, " can now have the copy at ", relay.Mono(shared), "."), err
	}
	names, err := r.Control.PrivateFiles(r.By, a)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return Say("You have no private files with ", a.ID, ". A file that you send here becomes one."), nil
	}
	lines := []channel.Block{relay.Line(relay.Strong("Your private files with "+a.ID), ". Send the command of the one to share.")}
	for _, name := range names[:min(len(names), ListRows)] {
		lines = append(lines, relay.Line(relay.Command("share "+workspace.Show(name))))
	}
	if len(names) > ListRows {
		lines = append(lines, relay.Line("… and more, which ", a.ID, " can list for you."))
	}
	return channel.Text{relay.Lines(lines...)}, nil
}
