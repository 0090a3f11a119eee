package commands

import (
	"fmt"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/internal/gate"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/store/text"
)

// mostSources is how many sources the command marks names.
const mostSources = 10

// marks explains why the person's conversation in this chat is marked.
func (r *Request) marks() (channel.Text, error) {
	a, err := r.chatAgent()
	if err != nil {
		return nil, err
	}
	m, err := r.marksHere(a)
	if err != nil {
		return nil, err
	}
	inWorkspace, err := taint.WorkspaceOf(&r.Settings().Registry, a).InReach(r.Tx)
	if err != nil {
		return nil, err
	}
	clearing := relay.Line("The operator can clear such marks with ", relay.Mono("countersign marks"), ", except on uploads.")
	again := relay.Line("Reading a marked file, memory or skill marks it again. ", clearing)
	if inWorkspace != "" {
		again = relay.Line("The workspace of ", a.ID, " holds outside text. Reading that, or running any code there, marks a conversation. ", clearing)
	}
	if m.Since.IsZero() {
		unmarked := Say("Your conversation with ", a.ID, " here is not marked: it has read no outside text.")
		if inWorkspace != "" {
			unmarked = append(unmarked, again)
		}
		return unmarked, nil
	}
	head := relay.Line(relay.Strong("Your conversation with "+a.ID+" here is marked"), " since ", text.Time(m.Since, r.Settings().Zone), ".")
	read := whatItHasRead(m)
	// An address or a file's name can say more than the room has seen.
	if !r.Place.Direct {
		aside := channel.Text{relay.Lines(relay.Line("You asked in a room why your conversation with ", a.ID, " there is marked."), read)}
		if err := r.Outbox.Post(r.Tx, relay.Address{Person: r.From.Name}, relay.Outgoing{Kind: relay.Reply, Text: aside}); err != nil {
			return nil, err
		}
		read = relay.Line("It has read outside text from ", text.Count(len(m.Sources), "source"), ". Your direct chat with me has the details.")
	}
	return channel.Text{
		relay.Lines(head, read),
		relay.Line("So outward calls need a card, even under auto or Always allow. ", stillFree(m, r.Settings().IsStrict(a))),
		relay.Line(relay.Command("new"), " starts an unmarked conversation. ", again),
	}, nil
}

func (r *Request) marksHere(a *agent.Agent) (gate.Marks, error) {
	conversation, found, err := journal.OpenChat(r.Tx, a.ID, r.Address())
	if err != nil || !found {
		return gate.Marks{}, err
	}
	return gate.MarksOf(r.Tx, conversation.ID)
}

func whatItHasRead(m gate.Marks) channel.Block {
	lines := []channel.Block{relay.Line("It has read outside text from:")}
	for _, source := range m.Sources[:min(len(m.Sources), mostSources)] {
		lines = append(lines, relay.Line("• ", relay.Excerpt(source, 120)))
	}
	if left := len(m.Sources) - mostSources; left > 0 {
		lines = append(lines, relay.Line(fmt.Sprintf("… and %d more", left)))
	} else if m.Partial {
		lines = append(lines, relay.Line("… and perhaps more, in older messages"))
	}
	if m.Private == "" {
		return relay.Lines(append(lines, relay.Line("It holds no private material."))...)
	}
	return relay.Lines(append(lines, relay.Line("It also holds private material: ", relay.Excerpt(m.Private, 120)))...)
}

// stillFree says which calls the mark adds no card to.
func stillFree(m gate.Marks, strict bool) string {
	switch {
	case strict:
		return "As strict_taint is set, that includes searches, fetches and read-only calls. Work in the workspace is as before."
	case m.Private != "":
		return "Read-only calls and work in the workspace are as before. As it holds private material, searching and following links need one card, which covers the rest of that job."
	}
	return "Read-only calls, work in the workspace, searching and following links are as before."
}
