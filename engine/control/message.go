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
	"countersign/taskboard"
)

const (
	// maxQueuedMessages is per conversation.
	maxQueuedMessages = 500
	triggerLength     = 100
)

// A Message is what a person has written for an agent.
type Message struct {
	relay.Incoming
	Agent string
	About Subject
	// Unaware are the person's tasks that others are working on for this chat, and that do not get the message.
	Unaware []taskboard.Task
}

// Tell gives a person's message to an agent, in their conversation of that chat, with what the message
// points at. It returns how many of their messages wait before this one. The caller has checked that the
// person may use the agent, with [agent.Registry.For], and has taken any card's code out of the text.
func (c *Control) Tell(tx *store.Tx, by Actor, m Message) (ahead int, err error) {
	conversation, err := journal.Open(tx, m.Agent, m.Address(), "")
	if err != nil {
		return 0, err
	}
	if ahead, err = journal.CountQueued(tx, conversation.ID); err != nil {
		return 0, err
	}
	if ahead >= maxQueuedMessages {
		return 0, refusal.Errorf("%s has %d of your messages waiting, so this one was not taken; send it again later, or use stop", m.Agent, ahead)
	}
	in, err := ownWords(tx, conversation.ID, m.Incoming)
	if err != nil {
		return 0, err
	}
	inView, err := c.recap(tx, by, conversation, m.About)
	if err != nil {
		return 0, err
	}
	quoted, err := chatcontext.Quoted(tx, conversation.ID, m.Incoming, inView)
	if err == nil && len(m.Quotes) == 0 && m.About.Task.ID == "" && !m.Continues {
		quoted, err = chatcontext.LastReport(tx, conversation.ID, m.Incoming)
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
	for _, t := range m.Unaware {
		in.Text = "[Task " + t.ID + " is being worked on and does not get this message. If it is meant for that task, say so: `!comment " + t.ID + " TEXT` reaches it]\n" + in.Text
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
	var err error
	content := m.Text
	in := journal.Input{
		Conversation: conversation, Text: content, Trigger: text.Line(content, triggerLength), Files: m.Files, CreatedAt: m.SentAt,
		Supersedes: m.Continues, InThread: m.Place.Thread != "",
	}
	if m.Forwarded {
		if m.ForwardedFrom != "" { // anyone can choose any name, so it is as foreign as the text
			content = "From " + text.Line(m.ForwardedFrom, 80) + ":\n" + content
		}
		// The trigger is repeated to the model outside any frame, so it must not quote the text.
		in.Source, in.Trigger, in.Files = taint.Forwarded, taint.Forwarded, chatcontext.ByOthers(m.Files)
		in.Text = "The person forwarded this, which someone else wrote:\n" + taint.Frame(taint.Forwarded, content)
		err = workflow.Receive(tx, conversation, workflow.Material{Page: content})
	} else {
		err = taint.Remember(tx, conversation, content, true)
	}
	if m.Edited && !m.Continues { // it may have gained its mention only now
		in.Text = "[This message has been edited since it was sent. Repeat nothing that you have done for it]\n" + in.Text
	} else if m.Edited {
		in.Files, in.CreatedAt = nil, tx.Now
		in.Text = "[The person has edited an earlier message. Act on what changed, and repeat nothing. It now reads]\n" + in.Text
	}
	if m.Unread != "" {
		in.Text += "\n[The message also held something that could not be read.]"
	}
	return in, err
}
