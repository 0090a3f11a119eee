package control

import (
	"fmt"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/refusal"
)

// ChangePeople is the one way to change who is listed, with which role and accounts. It brings
// cards, approvals, grants and open work into line, and returns in sentences what that has ended.
// Those named in out count as removed even if they stay listed.
func (c *Control) ChangePeople(tx *store.Tx, change func() error, out ...string) (ended []string, err error) {
	err = c.Workflow.PastUnreadable(tx, func() (err error) {
		ended, err = c.Workflow.ChangePeople(tx, change, out...)
		return err
	})
	return ended, err
}

// Pair makes a stranger's account a person's, if they sent an open pairing code in a direct
// chat. Anything else gets no answer.
func (c *Control) Pair(tx *store.Tx, in relay.Incoming, code string) error {
	if !in.Place.Direct {
		return nil
	}
	person, right, err := people.Redeem(tx, in.Channel, in.Account, code)
	if err != nil || !right {
		return err
	}
	reply := func(text channel.Block) error {
		return c.Workflow.Outbox.Post(tx, in.Address(), relay.Outgoing{Kind: relay.Reply, Text: channel.Text{text}})
	}
	others, err := people.Approvers(tx)
	if err != nil {
		return err
	}
	paired := in
	paired.From = person
	pair := func() error { return people.Pair(tx, paired.Actor(), person.Name, in.Channel, in.Account) }
	if _, err := c.ChangePeople(tx, pair); refusal.Is(err) {
		return reply(relay.Line("This account was not paired: ", err, "."))
	} else if err != nil {
		return err
	}
	in = paired // until now it was a stranger's chat, and nothing could be addressed to the person there
	if err := reply(relay.Line("This account is now paired as ", relay.Strong(person.Name), " (", person.Role, "). ", relay.Command("help"), " lists the commands.")); err != nil {
		return err
	}
	notice := workflow.Notice("", fmt.Sprintf("%s (%s) has paired the account %s on %s. If that is a surprise, run `countersign people rm %[1]s --channel %[4]s`.",
		person.Name, person.Role, in.Account, in.Channel))
	for _, p := range others {
		if p.Name == person.Name {
			delete(p.Accounts, in.Channel)
		}
		for _, name := range c.Workflow.Outbox.Channels() {
			if chats := relay.DirectChats(p, []string{name}); len(chats) > 0 {
				if err := c.Workflow.Outbox.Post(tx, chats[0], notice); err != nil {
					return err
				}
				break
			}
		}
	}
	return nil
}
