package relay

import (
	"cmp"
	"crypto/rand"
	"slices"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/store"
	"countersign/store/audit"
)

// An address can outlive its account by months, in a schedule or a failed delivery. So who may
// read a chat is asked before each request to the service, and not when a message is queued.

// mayReceive reports whether the chat at an address may be written to. A direct chat must still
// be its person's. Who reads a room is the messenger's business, but an address that is
// written like a room's can name an account.
func mayReceive(q store.Querier, to Address) (bool, error) {
	if to.Place.Direct && to.Person != "" {
		return people.Owns(q, to.Person, to.Channel, to.Place.Chat)
	}
	removed, err := people.WasRemoved(q, to.Channel, to.Place.Chat)
	return !removed, err
}

// recipient returns the person for whom a message to the address is meant, or the zero Person
// if it names nobody or they have been removed.
func recipient(q store.Querier, to Address) (people.Person, error) {
	if to.Place.Direct {
		owned, err := people.HasOwned(q, to.Person, to.Channel, to.Place.Chat)
		if err != nil || !owned {
			return people.Person{}, err
		}
	}
	person, _, err := people.ByName(q, to.Person)
	return person, err
}

// forwardingAddress returns where the person is now whose account at the address was
// taken from them, on the same channel if possible. It is zero if they cannot be reached.
func (o *Outbox) forwardingAddress(q store.Querier, from Address) (Address, error) {
	if !from.Place.Direct {
		return Address{}, nil
	}
	person, err := recipient(q, from)
	if err != nil {
		return Address{}, err
	}
	chats := DirectChats(person, slices.Insert(o.config().preference(), 0, from.Channel))
	if len(chats) == 0 {
		return Address{}, nil
	}
	return chats[0], nil
}

// withhold redirects, drops or fails a pending row for a chat that may no longer be written to. It reports
// whether the row is to be sent all the same, which holds only for an edit that blanks a card.
func (c *Conn) withhold(tx *store.Tx, r row) (send bool, err error) {
	forward, err := c.outbox.forwardingAddress(tx, r.To)
	if err != nil {
		return false, err
	}
	if r.Code == "" {
		if forward.IsZero() {
			return false, failAsUnlisted(tx, r)
		}
		return false, readdress(tx, r, forward)
	}
	cp, err := store.One(tx, (*Copy).fields, selectCopies+`WHERE code = ?`, r.Code)
	if err != nil {
		return false, err
	}
	if !cp.void {
		if r.Kind == cardPost && forward.IsZero() {
			return false, failAsUnlisted(tx, r)
		}
		if err := c.outbox.replaceCopy(tx, cp, forward); err != nil {
			return false, err
		}
	}
	if _, edits := c.adapter.(channel.Editor); r.Kind == cardEdit && edits {
		return true, nil
	}
	return false, r.moveTo(tx, dropped)
}

// replaceCopy voids a copy, and posts another to the forwarding address if the card is open.
func (o *Outbox) replaceCopy(tx *store.Tx, c Copy, forward Address) error {
	if err := o.Void(tx, c); err != nil {
		return err
	}
	open, err := store.Value[bool](tx, `SELECT open FROM cards WHERE id = ?`, c.card)
	if err != nil || !open || forward.IsZero() {
		return err
	}
	return o.AddRecipients(tx, c.Subject, []Address{forward})
}

// readdress starts a row afresh in another chat.
func readdress(tx *store.Tx, r row, to Address) error {
	err := tx.Exec(`UPDATE outbox SET key = ?, channel = ?, chat = ?, thread = '', part = 0, in_doubt = 0, cuts = 0, unknowns = 0,
		cause = '', remedy = '' WHERE id = ?`, rand.Text(), to.Channel, to.Place.Chat, r.ID)
	if err != nil {
		return err
	}
	tx.Wake(senderTopic(to.Channel))
	return audit.Append(tx, audit.System("relay"), "delivery.moved", r.name(), audit.Detail{"from": r.To.String(), "to": to.Channel})
}

func failAsUnlisted(tx *store.Tx, r row) error {
	account := "The account " + r.To.Place.Chat + " on " + r.To.Channel
	if r.To.Place.Direct && r.To.Person != "" {
		account = "The account of " + r.To.Person + " on " + r.To.Channel
	}
	r.Cause = account + " is no longer listed, so this was held back."
	r.Remedy = "Dismiss it, or retry it once " + cmp.Or(r.To.Person, "its owner") + " has an account again."
	r.giveUp()
	return r.conclude(tx, pending)
}

// canReach reports whether a message to the address would go anywhere, as far as the list of people says.
func (o *Outbox) canReach(q store.Querier, to Address) (bool, error) {
	if to.Channel == "" {
		person, _, err := people.ByName(q, to.Person)
		return len(person.Accounts) > 0, err
	}
	allowed, err := mayReceive(q, to)
	if err != nil || allowed {
		return allowed, err
	}
	forward, err := o.forwardingAddress(q, to)
	return !forward.IsZero(), err
}
