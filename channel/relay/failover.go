package relay

import (
	"slices"

	"countersign/channel/people"
	"countersign/store"
	"countersign/store/audit"
)

// failOver resends cards and notices on the person's next channel when a send has failed, or when their
// channel has had a fault for longer than delivery.grace.
func (m *monitor) failOver(tx *store.Tx, known, pastGrace faults) error {
	// A card that did arrive is stuck too while presses of its buttons cannot be received.
	stuck, err := store.All(tx, (*Copy).fields, selectCopies+`WHERE card IN (SELECT id FROM cards WHERE open) AND NOT void
		AND (channel IN (SELECT channel FROM troubles) OR shown_at = 0)`)
	if err != nil {
		return err
	}
	for _, c := range stuck {
		if err := m.failOverCard(tx, c, known, pastGrace); err != nil {
			return err
		}
	}
	notices, err := store.All(tx, (*row).fields, selectRows+`WHERE kind = 'notice' AND id IN (
		SELECT id FROM outbox WHERE state = 'pending' AND channel IN (SELECT channel FROM troubles) UNION ALL
		SELECT id FROM outbox WHERE state IN ('sending', 'failed', 'unknown') AND state != 'sending' AND NOT reported) ORDER BY id`)
	if err != nil {
		return err
	}
	for _, r := range notices {
		if r.State == pending && !pastGrace.affect(r.To) {
			continue
		}
		if err := m.moveNotice(tx, r, known); err != nil {
			return err
		}
	}
	return nil
}

// failOverCard adds a copy and leaves the stuck one, which arrives if its channel recovers.
func (m *monitor) failOverCard(tx *store.Tx, c Copy, known, pastGrace faults) error {
	failedAt, err := store.Values[string](tx, `SELECT outbox.channel || ':' || outbox.chat
		FROM card_copies CROSS JOIN outbox ON outbox.code = card_copies.code AND outbox.code != ''
		WHERE card = ? AND NOT void AND shown_at = 0 AND kind = 'card' AND state IN ('failed', 'unknown', 'dismissed')`, c.card)
	if err != nil {
		return err
	}
	if !slices.Contains(failedAt, c.To.chat()) && !pastGrace.affect(c.To) {
		return nil
	}
	others, err := m.alternatives(tx, c.To, known, failedAt)
	if err != nil {
		return err
	}
	return m.AddRecipients(tx, c.Subject, others)
}

// moveNotice queues a notice on another channel and drops the original, so that it arrives only once.
func (m *monitor) moveNotice(tx *store.Tx, r row, known faults) error {
	moved := r.Body
	if r.State != pending {
		moved.FailedAt = append(moved.FailedAt, r.To.chat())
	}
	others, err := m.alternatives(tx, r.To, known, moved.FailedAt)
	if err != nil || len(others) == 0 {
		return err
	}
	// Between channels that flap, a notice must not travel for ever.
	if r.Body.Moves >= len(m.config().Fallback) {
		return nil
	}
	moved.Moves++
	if r.InDoubt && (len(moved.Text) == 0 || moved.Text[0].String() != repeatMark.String()) {
		moved.Text = slices.Insert(slices.Clone(moved.Text), 0, repeatMark)
	}
	for _, to := range others {
		if err := m.enqueue(tx, row{To: to, Kind: Notice, Subject: r.Subject, Body: moved}); err != nil {
			return err
		}
	}
	if err := r.moveTo(tx, dropped); err != nil {
		return err
	}
	return audit.Append(tx, audit.System("relay"), "delivery.moved", r.name(), audit.Detail{"from": r.To.String(), "to": others[0].Channel})
}

// alternatives returns, for the person behind an address, their direct chat on the first
// other fallback channel that has no fault, and where the message has not failed.
func (m *monitor) alternatives(q store.Querier, from Address, known faults, failedAt []string) ([]Address, error) {
	readers, err := recipientsAt(q, from)
	var others []Address
	for _, p := range readers {
		for _, chat := range DirectChats(p, m.config().Fallback) {
			if chat.chat() != from.chat() && !slices.Contains(failedAt, chat.chat()) && !known.affect(chat) {
				others = append(others, chat)
				break
			}
		}
	}
	return others, err
}

// recipientsAt returns who may be sent what was meant for an address. For a room, that is the approvers.
// What was meant for one person goes to nobody else, even after they have been removed.
func recipientsAt(q store.Querier, at Address) ([]people.Person, error) {
	if at.Person != "" || at.Place.Direct {
		person, err := recipient(q, at)
		return []people.Person{person}, err
	}
	owner, isAccount, err := people.ByAccount(q, at.Channel, at.Place.Chat)
	if err != nil || isAccount {
		return []people.Person{owner}, err
	}
	if allowed, err := mayReceive(q, at); err != nil || !allowed {
		return nil, err
	}
	return people.Approvers(q)
}
