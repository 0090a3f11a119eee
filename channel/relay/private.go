package relay

import (
	"slices"

	"countersign/channel/people"
	"countersign/store"
)

// NotifiesRoom reports whether [Outbox.Notify] writes to a room, whose members must not
// read what comes from a direct chat.
func (o *Outbox) NotifiesRoom(q store.Querier) (bool, error) {
	operators, err := o.Operators(q)
	return slices.ContainsFunc(operators, func(a Address) bool { return a.Channel != "" && !a.Place.Direct }), err
}

// OperatorsInPerson is [Outbox.Operators] for what may come from a direct chat. In place of
// a list that has a room, it returns the approvers.
func (o *Outbox) OperatorsInPerson(q store.Querier) ([]Address, error) {
	room, err := o.NotifiesRoom(q)
	if err != nil {
		return nil, err
	}
	if !room {
		return o.Operators(q)
	}
	approvers, err := people.Approvers(q)
	var inPerson []Address
	for _, p := range approvers {
		if len(p.Accounts) > 0 {
			inPerson = append(inPerson, Address{Person: p.Name})
		}
	}
	return inPerson, err
}

// NotifyInPerson is [Outbox.Notify] for a letter that may quote a direct chat.
func (o *Outbox) NotifyInPerson(tx *store.Tx, l Outgoing) error {
	operators, err := o.OperatorsInPerson(tx)
	if err != nil {
		return err
	}
	for _, to := range operators {
		if err := o.Post(tx, to, l); err != nil {
			return err
		}
	}
	return nil
}
