package control

import (
	"cmp"

	"countersign/channel/relay"
	"countersign/channel/words"
	"countersign/engine/agent"
	"countersign/engine/internal/flow"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
)

const (
	// maxQueuedMessages is per conversation.
	maxQueuedMessages = 500
	occasionLength    = 100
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

// Say gives a message to the chat's agent.
func (c *Control) Say(tx *store.Tx, in relay.Incoming) error {
	a, err := c.ChatAgent(tx, in.Address())
	if err != nil {
		return err
	}
	conversation, err := journal.Open(tx, a.ID, in.Address(), "")
	if err != nil {
		return err
	}
	queued, err := journal.CountQueued(tx, conversation.ID)
	if err != nil {
		return err
	}
	if queued >= maxQueuedMessages {
		return words.Refuse("%s has %d of your messages waiting, so this one was not taken; send it again later, or use stop", a.ID, queued)
	}
	text := in.Text
	if in.Forwarded {
		text = "The person forwarded this, which someone else wrote:\n" + text
	}
	return flow.Queue(tx, journal.Input{
		Conversation: conversation.ID, Text: text, Occasion: words.Line(in.Text, occasionLength), Files: in.Files, CreatedAt: in.SentAt,
	})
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
