package approvals

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// Approvers are reminded when a quarter of a proposal's time is left, or longestNotice
// if that is less.
const longestNotice = 6 * time.Hour

const remindersListed = 20

func reminderTime(staged time.Time, lifetime time.Duration) time.Time {
	return staged.Add(lifetime - min(lifetime/4, longestNotice))
}

// remindDue reminds the approvers, once, of the proposals that will soon expire. It
// returns when the next reminder is due.
func (b *Service) remindDue(tx *store.Tx) (time.Time, error) {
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
		if err := errors.Join(err, audit.Append(tx, audit.System("expiry"), "proposal.reminded", p.ID, nil)); err != nil {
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
		if err := b.outbox.Post(tx, relay.Address{Person: name}, relay.Outgoing{Kind: relay.Notice, Text: text}); err != nil {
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
		if !c.ShownAt.IsZero() && !voted && !slices.Contains(names, c.To.Person) {
			names = append(names, c.To.Person)
		}
	}
	return names
}
