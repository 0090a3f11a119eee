package commands

import (
	"cmp"
	"strings"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workspace"
	"countersign/store/audit"
	"countersign/store/refusal"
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
	if err := journal.SetChatAgent(r.Tx, r.Address(), a.ID); err != nil {
		return nil, err
	}
	return Say(relay.Strong(a.ID), " now answers you here."), audit.Append(r.Tx, r.By.Audit, "chat.agent", a.ID, audit.Detail{"chat": r.Address().String()})
}

func (r *Request) startOver() (channel.Text, error) {
	if err := journal.CloseAt(r.Tx, r.Address()); err != nil {
		return nil, err
	}
	return Say("Your next message starts a fresh conversation."), audit.Append(r.Tx, r.By.Audit, "chat.new", r.Address().String(), nil)
}

func (r *Request) chatAgent() (*agent.Agent, error) {
	chosen, err := journal.ChatAgent(r.Tx, r.Address())
	if err != nil {
		return nil, err
	}
	registry := r.Agents()
	if id := cmp.Or(chosen, registry.Default); id != "" {
		return registry.For(r.From.Name, id)
	}
	if len(registry.Agents) == 0 {
		return nil, refusal.Errorf("there is no agent yet; the operator can add a folder under agents/")
	}
	return nil, refusal.Errorf("no agent is chosen here; choose one with the command agent NAME (%s)", text.Suggest("", registry.IDs()))
}

const (
	undoableRuns = 5
	filesPerRun  = 3
)

// undo without an id only lists the runs, as the newest run may not be the one that the person has in mind.
func (r *Request) undo() (channel.Text, error) {
	id, rest := FirstWord(r.Args)
	switch {
	case id == "":
		return r.undoables()
	case rest != "":
		return nil, refusal.Errorf("write it like this: undo RUN, with one run's id; undo alone lists them")
	}
	_, err := r.Control.Undo(r.Tx, r.By, id, r.Address())
	return nil, err // the outcome is the reply
}

func (r *Request) undoables() (channel.Text, error) {
	runs, err := r.Control.Undoables(r.Tx, r.By, r.Place.Direct, undoableRuns)
	if err != nil {
		return nil, err
	}
	if len(runs) == 0 {
		return Say("There are no file changes for you to take back here."), nil
	}
	content := Say(relay.Strong("Runs that changed files"), ", newest first. Send the command of the one to take back.")
	for _, run := range runs {
		head := []any{relay.Command("undo " + run.ID), " · ", run.Agent, ", ", text.Time(run.StartedAt, r.Settings().Zone)}
		if run.Undone {
			head = append(head, " (undone already)")
		}
		content = append(content, relay.Lines(relay.Line(head...), relay.Line("For: ", relay.Excerpt(run.Trigger, 60)), changesLine(run.First)))
	}
	return content, nil
}

func changesLine(changes []control.FileChange) channel.Block {
	var parts []any
	for i, c := range changes[:min(len(changes), filesPerRun)] {
		kind := ", " + c.Kind
		if i == 0 {
			kind = strings.ToUpper(c.Kind[:1]) + c.Kind[1:]
		}
		parts = append(parts, kind+" ", relay.Mono(text.Shorten(workspace.Show(c.Path), 60)))
	}
	if len(changes) > filesPerRun {
		parts = append(parts, ", and more")
	}
	return relay.Line(parts...)
}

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
