package control

import (
	"strings"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/internal/chatcontext"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
)

const (
	// maxQueuedMessages is per conversation.
	maxQueuedMessages = 500
	triggerLength     = 100
)

// Tell gives a person's message to an agent, in their conversation of that chat, with what the message
// points at. It returns how many of their messages wait before this one. The caller has checked that the
// person may use the agent, with [agent.Registry.For].
func (c *Control) Tell(tx *store.Tx, by Actor, agent string, m relay.Incoming, about Subject) (ahead int, err error) {
	conversation, err := journal.Open(tx, agent, m.Address(), "")
	if err != nil {
		return 0, err
	}
	if ahead, err = journal.CountQueued(tx, conversation.ID); err != nil {
		return 0, err
	}
	if ahead >= maxQueuedMessages {
		return 0, refusal.Errorf("%s has %d of your messages waiting, so this one was not taken; send it again later, or use stop", agent, ahead)
	}
	in, err := ownWords(tx, conversation.ID, m)
	if err != nil {
		return 0, err
	}
	inView, err := c.recap(tx, by, conversation, about)
	if err != nil {
		return 0, err
	}
	quoted, err := chatcontext.Quoted(tx, conversation.ID, m, inView)
	if err == nil && len(m.Quotes) == 0 && about.Task.ID == "" && !m.Continues {
		quoted, err = chatcontext.LastReport(tx, conversation.ID, m)
	}
	if err != nil {
		return 0, err
	}
	quoted.AddTo(&in, "["+m.From.Name+" writes]\n")
	running, err := approvals.RunningFor(tx, conversation.ID)
	if err != nil {
		return 0, err
	}
	if len(running) > 0 {
		in.Text = "[Approved and still running: " + strings.Join(running, ", ") + "]\n" + in.Text
	}
	if !m.More {
		tx.Wake(workflow.Topic)
	}
	m.Receipt(tx, func(q store.Querier) (bool, error) {
		waiting, err := journal.CountQueued(q, conversation.ID)
		return waiting > 0, err
	})
	return ahead, journal.Queue(tx, in)
}

// ownWords returns the input for a message, without its context.
func ownWords(tx *store.Tx, conversation int64, m relay.Incoming) (journal.Input, error) {
	content, err := relay.MaskCodes(tx, m.Text)
	if err != nil {
		return journal.Input{}, err
	}
	in := journal.Input{
		Conversation: conversation, Text: content, Trigger: text.Line(content, triggerLength), Files: m.Files, CreatedAt: m.SentAt,
		Supersedes: m.Continues, InThread: m.Place.Thread != "",
	}
	if m.Forwarded {
		if m.ForwardedFrom != "" { // anyone can choose any name, so it is as foreign as the text
			content = "From " + text.Line(m.ForwardedFrom, 80) + ":\n" + content
		}
		// The trigger is repeated to the model outside any frame, so it must not quote the text.
		in.Source, in.Trigger = taint.Forwarded, taint.Forwarded
		in.Text = "The person forwarded this, which someone else wrote:\n" + taint.Frame(taint.Forwarded, content)
		err = workflow.Receive(tx, conversation, workflow.Material{Page: content})
	} else {
		err = taint.Remember(tx, conversation, content, true)
	}
	if m.Edited {
		in.Files, in.CreatedAt = nil, tx.Now
		in.Text = "[The person has edited an earlier message. Act on what changed, and repeat nothing. It now reads]\n" + in.Text
	}
	if m.Unread != "" {
		in.Text += "\n[The message also held something that could not be read.]"
	}
	return in, err
}
