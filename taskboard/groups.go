package taskboard

import (
	"slices"

	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
)

// severalAt returns who gets what is meant for a group, or for the zero address. What no member
// can get goes to the operators, so that it is not lost.
func (b *Board) severalAt(q store.Querier, to relay.Address) ([]relay.Address, error) {
	if !to.IsZero() {
		if members, err := relay.Members(q, to.Person); err != nil || len(members) > 0 {
			return members, err
		}
	}
	return b.outbox.NoticeAddresses(q)
}

// Reissue brings the cards of the tasks that groups are to do into line with their members.
func (b *Board) Reissue(tx *store.Tx) error {
	tasks, err := store.All(tx, (*Task).fields, selectTasks+`WHERE kind = 'person' AND finished_at = 0 AND status = 'in_progress' AND assignee GLOB '@group:*'`)
	if err != nil {
		return err
	}
	for _, t := range tasks {
		if err := b.reissue(tx, t); err != nil {
			return err
		}
	}
	return nil
}

func (b *Board) reissue(tx *store.Tx, t Task) error {
	addresses, err := b.severalAt(tx, t.assigneeAddress())
	if err != nil {
		return err
	}
	copies, err := relay.Copies(tx, t.ID)
	if err != nil {
		return err
	}
	for _, c := range copies {
		if slices.ContainsFunc(addresses, func(a relay.Address) bool { return a.Person == c.To.Person }) {
			continue
		}
		if err := b.outbox.Void(tx, c); err != nil {
			return err
		}
	}
	return b.outbox.AddRecipients(tx, t.ID, addresses)
}

// post is [relay.Outbox.Post] for an address that may be a group's.
func (b *Board) post(tx *store.Tx, to relay.Address, msg relay.Outgoing) error {
	if !people.IsGroup(to.Person) {
		return b.outbox.Post(tx, to, msg)
	}
	addresses, err := b.severalAt(tx, to)
	if err != nil {
		return err
	}
	for _, each := range addresses {
		if err := b.outbox.Post(tx, each, msg); err != nil {
			return err
		}
	}
	return nil
}
