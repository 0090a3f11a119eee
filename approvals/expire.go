package approvals

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// minTimeShown is the least time for which a card that arrived late stays open, unless
// expire_after is shorter.
const minTimeShown = time.Hour

// deadline returns when the proposal really expires. That is later than ExpiresAt if no
// card has reached anyone yet, or if the first one arrived late.
func (p *Proposal) deadline(tx *store.Tx) (time.Time, error) {
	if p.ExpiresAt.After(tx.Now) || p.firmDeadline {
		return p.ExpiresAt, nil
	}
	copies, err := relay.Copies(tx, p.ID)
	if err != nil {
		return time.Time{}, err
	}
	var firstShown time.Time
	for _, c := range copies {
		firstShown = store.Earliest(firstShown, c.ShownAt)
	}
	lifetime := time.Duration(p.lifetimeMillis) * time.Millisecond
	if firstShown.IsZero() {
		return tx.Now.Add(lifetime), nil
	}
	// The ordinary delay of a delivery is not worth rewriting the card for.
	if late := firstShown.Sub(p.CreatedAt); late < lifetime/2 {
		return p.ExpiresAt, nil
	}
	return firstShown.Add(min(lifetime, minTimeShown)), nil
}

// Tick expires proposals and grants, sends reminders, and escalates the cards that those on call have
// not answered. It returns the proposals that expired, and when it should be called next.
func (s *Service) Tick(tx *store.Tx) (expired []Proposal, next time.Time, err error) {
	if expired, next, err = s.expireDue(tx); err != nil {
		return nil, next, err
	}
	remindAt, err := s.remindDue(tx)
	if err != nil {
		return nil, next, err
	}
	grantEnds, err := endDueGrants(tx)
	if err != nil {
		return nil, next, err
	}
	escalateAt, err := s.escalateDue(tx)
	return expired, store.Earliest(next, remindAt, grantEnds, escalateAt), err
}

// expireDue expires the proposals whose time is up, and returns them and when the next is due.
func (s *Service) expireDue(tx *store.Tx) (expired []Proposal, next time.Time, err error) {
	due, err := store.All(tx, (*Proposal).fields, selectProposals+`WHERE state = 'pending' AND expires_at <= ? LIMIT 100`, tx.Now)
	if err != nil {
		return nil, next, err
	}
	for _, p := range due {
		if p, err = s.expireOrExtend(tx, p); err != nil {
			return nil, next, err
		}
		if p.State == Expired {
			expired = append(expired, p)
		}
	}
	next, err = store.Value[time.Time](tx, `SELECT min(expires_at) FROM proposals WHERE state = 'pending'`)
	return expired, next, err
}

func (s *Service) expireOrExtend(tx *store.Tx, p Proposal) (Proposal, error) {
	by := audit.System("expiry")
	deadline, err := p.deadline(tx)
	if err != nil {
		return p, err
	}
	if !deadline.After(tx.Now) {
		if err := tx.Exec(`UPDATE proposals SET state = 'expired', decided_at = ? WHERE id = ? AND state = 'pending'`, tx.Now, p.ID); err != nil {
			return p, err
		}
		return s.announce(tx, by, p.ID, nil)
	}
	if err := tx.Exec(`UPDATE proposals SET expires_at = ? WHERE id = ?`, deadline, p.ID); err != nil {
		return p, err
	}
	err = audit.Append(tx, by, "proposal.extended", p.ID, audit.Detail{"until": deadline.UTC(), "reason": "nobody has had time to see a card"})
	if err != nil {
		return p, err
	}
	return s.updateCards(tx, p.ID)
}

// Approvers are reminded when a quarter of a proposal's time is left, or longestNotice
// if that is less.
const longestNotice = 6 * time.Hour

const remindersListed = 20

func reminderTime(staged time.Time, lifetime time.Duration) time.Time {
	return staged.Add(lifetime - min(lifetime/4, longestNotice))
}

// remindDue reminds the approvers, once, of the proposals that will soon expire. It
// returns when the next reminder is due.
func (s *Service) remindDue(tx *store.Tx) (time.Time, error) {
	due, err := store.All(tx, (*Proposal).fields, selectProposals+`WHERE state = 'pending' AND remind_at BETWEEN 1 AND ?1 AND expires_at > ?1 ORDER BY number`, tx.Now)
	if err != nil {
		return time.Time{}, err
	}
	if err := tx.Exec(`UPDATE proposals SET remind_at = 0 WHERE state = 'pending' AND remind_at BETWEEN 1 AND ?`, tx.Now); err != nil {
		return time.Time{}, err
	}
	lines := map[string][]channel.Block{}
	for _, p := range due {
		copies, err := relay.Copies(tx, p.ID)
		if err != nil {
			return time.Time{}, err
		}
		if err := audit.Append(tx, audit.System("expiry"), "proposal.reminded", p.ID, nil); err != nil {
			return time.Time{}, err
		}
		for _, name := range p.undecided(copies) {
			lines[name] = append(lines[name], relay.Line("• ", p.ID, " (", cmp.Or(p.Agent, p.Trigger), ") expires in ", text.Duration(p.ExpiresAt.Sub(tx.Now)), ": ", relay.Excerpt(p.Summary, longestTitle)))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(lines)) {
		all := lines[name]
		headline := relay.Line(relay.Strong("Reminder: " + text.Count(len(all), "proposal") + " will expire soon"))
		text := channel.Text{
			relay.Lines(slices.Insert(all[:min(len(all), remindersListed)], 0, headline)...),
			relay.Line("Decide on the card, or see ", relay.Command("pending"), "."),
		}
		if err := s.outbox.Post(tx, relay.Address{Person: name}, relay.Outgoing{Kind: relay.Notice, Text: text}); err != nil {
			return time.Time{}, err
		}
	}
	return store.Value[time.Time](tx, `SELECT min(remind_at) FROM proposals WHERE state = 'pending' AND remind_at > 0`)
}

// undecided returns those who have been shown a card and have not answered.
func (p *Proposal) undecided(copies []relay.Copy) []string {
	var names []string
	for _, c := range copies {
		voted := slices.ContainsFunc(p.Votes, func(v Vote) bool { return v.Person == c.To.Person })
		if !c.ShownAt.IsZero() && !voted && !p.Bars(c.To.Person) && !slices.Contains(names, c.To.Person) {
			names = append(names, c.To.Person)
		}
	}
	return names
}

// Rewind adjusts to a clock that was set back, so that no proposal stays open for more than
// its lifetime from now. Its reminder and its escalation move with its expiry.
func (s *Service) Rewind(tx *store.Tx) error {
	moved, err := store.Values[string](tx, `UPDATE proposals SET expires_at = ?1 + lifetime_ms,
		remind_at = iif(remind_at = 0, 0, max(1, remind_at - expires_at + ?1 + lifetime_ms)),
		escalate_at = iif(escalate_at = 0, 0, max(1, escalate_at - expires_at + ?1 + lifetime_ms))
		WHERE state = 'pending' AND expires_at > ?1 + lifetime_ms RETURNING 'p' || number`, tx.Now)
	if err != nil {
		return err
	}
	for _, id := range moved {
		if err := s.Refresh(tx, id); err != nil {
			return err
		}
	}
	return nil
}
