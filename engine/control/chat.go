package control

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"countersign/approvals/guard"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/internal/flow"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/words"
	"countersign/taskboard"
)

const (
	// maxQueuedMessages is per conversation.
	maxQueuedMessages = 500
	occasionLength    = 100
	// clockSlack allows for a messenger that gives whole seconds, by a clock of its own.
	clockSlack = 5 * time.Second
)

// ChatAgent returns the agent that answers the person at a place.
func (c *Control) ChatAgent(q store.Querier, at relay.Address) (*agent.Agent, error) {
	chosen, err := journal.ChatAgent(q, at)
	if err != nil {
		return nil, err
	}
	roster := c.Roster()
	if id := cmp.Or(chosen, roster.Default); id != "" {
		return roster.For(at.Person, id)
	}
	if len(roster.Agents) == 0 {
		return nil, words.Refuse("there is no agent yet; the operator can add a folder under agents/")
	}
	return nil, words.Refuse("no agent is chosen here; choose one with the command agent NAME (%s)", words.Suggest("", roster.IDs()))
}

// Say takes a message as the answer to an open question, or else gives it to the chat's
// agent. It returns a reply if the person would otherwise wait in vain.
func (c *Control) Say(tx *store.Tx, by Actor, in relay.Incoming) (channel.Text, error) {
	question, err := questionAnswered(tx, in)
	if err != nil {
		return nil, err
	}
	if question == "" {
		return c.queue(tx, in)
	}
	t, err := c.Done(tx, by, question, in.Text)
	if err != nil || t.InChat(in.Address()) {
		return nil, err
	}
	return channel.Plain("Passed on as your answer to " + t.ID + "."), nil
}

// questionAnswered returns the question whose card the message replies to, or else the
// only one that was asked in this very conversation.
func questionAnswered(q store.Querier, in relay.Incoming) (string, error) {
	if in.Forwarded || len(in.Files) > 0 {
		return "", nil
	}
	for _, messageID := range []string{in.ReplyTo, in.Place.Thread} {
		if messageID == "" {
			continue
		}
		card, found, err := relay.CopyAt(q, in.Address(), messageID)
		if err != nil {
			return "", err
		}
		// The card may be about something other than a task.
		if t, err := taskboard.Get(q, card.Subject); found && err == nil && t.Question && t.Status == taskboard.InProgress {
			return t.ID, nil
		}
	}
	open, err := taskboard.OpenQuestions(q, in.Address())
	if err != nil || len(open) != 1 {
		return "", err
	}
	// What was written before the question arrived is no answer to it.
	copies, err := relay.Copies(q, open[0].ID)
	if err != nil || !slices.ContainsFunc(copies, func(c relay.Copy) bool {
		return !c.ShownAt.IsZero() && (in.SentAt.IsZero() || !in.SentAt.Before(c.ShownAt.Add(-clockSlack)))
	}) {
		return "", err
	}
	return open[0].ID, nil
}

func (c *Control) queue(tx *store.Tx, in relay.Incoming) (channel.Text, error) {
	a, err := c.ChatAgent(tx, in.Address())
	if err != nil {
		return nil, err
	}
	conversation, err := journal.Open(tx, a.ID, in.Address(), "")
	if err != nil {
		return nil, err
	}
	queued, err := journal.CountQueued(tx, conversation.ID)
	if err != nil {
		return nil, err
	}
	if queued >= maxQueuedMessages {
		return nil, words.Refuse("%s has %d of your messages waiting, so this one was not taken; send it again later, or use stop", a.ID, queued)
	}
	text, source, occasion := in.Text, "", words.Line(in.Text, occasionLength)
	if in.Forwarded {
		// The occasion is repeated to the model, outside any frame.
		source, occasion = "a forwarded message", "a forwarded message"
		text = "The person forwarded this, which someone else wrote:\n" + taint.Frame(source, text)
	} else if err := taint.Remember(tx, conversation.ID, text, true); err != nil {
		return nil, err
	}
	var reply channel.Text
	paused, err := Paused(tx, a.ID)
	quarantined, guardErr := guard.Holds(tx, a.ID)
	switch {
	case queued > 0:
	case quarantined:
		reply = channel.Plain(a.ID + " is quarantined. Your messages wait until that is lifted on the admin page.")
	case paused:
		reply = channel.Text{relay.Line(a.ID, " is paused. Your messages wait until an approver sends ", relay.Command("resume"), ".")}
	}
	return reply, errors.Join(err, guardErr, flow.Queue(tx, journal.Input{
		Conversation: conversation.ID, Text: text, Source: source, Occasion: occasion, Files: in.Files, CreatedAt: in.SentAt,
	}))
}

// ChooseAgent makes an agent the one that answers the person at a place.
func (c *Control) ChooseAgent(tx *store.Tx, by Actor, at relay.Address, name string) (*agent.Agent, error) {
	a, err := c.Roster().For(by.Person.Name, name)
	if err != nil {
		return nil, err
	}
	if err := journal.SetChatAgent(tx, at, a.ID); err != nil {
		return nil, err
	}
	return a, audit.Append(tx, by.Stamp, "chat.agent", a.ID, audit.Detail{"chat": at.String()})
}

// StartOver makes the person's next message at a place begin a fresh conversation.
func (c *Control) StartOver(tx *store.Tx, by Actor, at relay.Address) error {
	if err := journal.CloseAt(tx, at); err != nil {
		return err
	}
	return audit.Append(tx, by.Stamp, "chat.new", at.String(), nil)
}

// Stop stops the person's runs at a place, and drops their messages that wait there.
func (c *Control) Stop(tx *store.Tx, by Actor, at relay.Address) (runs, messages int, err error) {
	return c.flow.StopAt(tx, by.Stamp, at)
}
