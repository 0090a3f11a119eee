package approvals

import (
	"errors"
	"time"

	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
)

// shortestShowing is how long a card that arrived late stays open at least, unless
// expire_after is shorter.
const shortestShowing = time.Hour

// deadline returns when the proposal really expires. That is later than it says while
// no card has reached anyone, or if the first did so only just.
func (p *Proposal) deadline(tx *store.Tx) (time.Time, error) {
	if p.ExpiresAt.After(tx.Now) || p.firm {
		return p.ExpiresAt, nil
	}
	copies, err := relay.Copies(tx, p.ID)
	var firstShown time.Time
	for _, c := range copies {
		firstShown = store.Earliest(firstShown, c.ShownAt)
	}
	lifetime := time.Duration(p.lifetimeMillis) * time.Millisecond
	if firstShown.IsZero() {
		return tx.Now.Add(lifetime), err
	}
	// The ordinary delay of a delivery is not worth rewriting the card for.
	if late := firstShown.Sub(p.CreatedAt); late < lifetime/2 {
		return p.ExpiresAt, err
	}
	return firstShown.Add(min(lifetime, shortestShowing)), err
}

// Tick does what time has made due: it expires proposals, reminds approvers, and passes on
// the cards that those on call have left. It returns what has expired, and when more is due.
func (b *Service) Tick(tx *store.Tx) (expired []Proposal, next time.Time, err error) {
	if expired, next, err = b.expireDue(tx); err != nil {
		return nil, next, err
	}
	remindAt, err := b.remindDue(tx)
	escalateAt, escalateErr := b.escalateDue(tx)
	return expired, store.Earliest(next, remindAt, escalateAt), errors.Join(err, escalateErr)
}

// expireDue expires the proposals whose time is up, and returns them and when the next is due.
func (b *Service) expireDue(tx *store.Tx) (expired []Proposal, next time.Time, err error) {
	due, err := store.All(tx, (*Proposal).fields, selectProposals+`WHERE state = 'pending' AND expires_at <= ? LIMIT 100`, tx.Now)
	if err != nil {
		return nil, next, err
	}
	for _, p := range due {
		if p, err = b.expireOrExtend(tx, p); err != nil {
			return nil, next, err
		}
		if p.State == Expired {
			expired = append(expired, p)
		}
	}
	next, err = store.Value[time.Time](tx, `SELECT min(expires_at) FROM proposals WHERE state = 'pending'`)
	return expired, next, err
}

func (b *Service) expireOrExtend(tx *store.Tx, p Proposal) (Proposal, error) {
	by := audit.System("expiry")
	deadline, err := p.deadline(tx)
	if err != nil {
		return p, err
	}
	if !deadline.After(tx.Now) {
		if err := tx.Exec(`UPDATE proposals SET state = 'expired', decided_at = ? WHERE id = ? AND state = 'pending'`, tx.Now, p.ID); err != nil {
			return p, err
		}
		return b.announce(tx, by, p.ID, nil)
	}
	if err := tx.Exec(`UPDATE proposals SET expires_at = ? WHERE id = ?`, deadline, p.ID); err != nil {
		return p, err
	}
	err = audit.Append(tx, by, "proposal.extended", p.ID, audit.Detail{"until": deadline.UTC(), "reason": "nobody has had time to see a card"})
	if err != nil {
		return p, err
	}
	return b.show(tx, p.ID)
}
