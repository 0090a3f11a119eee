package approvals

import (
	"errors"
	"slices"
	"strings"

	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
)

// Reissue brings the open cards into line with the list of people: those who are no
// longer approvers lose their copies and their votes, and new approvers get copies. Those
// who are no longer listed lose their own grants.
func (b *Book) Reissue(tx *store.Tx) error {
	if err := revokeFromUnlisted(tx); err != nil {
		return err
	}
	pending, err := InState(tx, Pending, -1)
	for _, p := range pending {
		if err == nil {
			err = b.reissue(tx, p)
		}
	}
	return err
}

func (b *Book) reissue(tx *store.Tx, p Proposal) error {
	approvers, err := p.Deciders(tx)
	audience, audienceErr := p.audience(tx)
	if err := errors.Join(err, audienceErr); err != nil {
		return err
	}
	copies, err := relay.Copies(tx, p.ID)
	if err != nil {
		return err
	}
	for _, c := range copies {
		holds := func(a people.Person) bool {
			return a.Name == c.To.Person && a.Accounts[c.To.Channel] == c.To.Place.Chat
		}
		if !slices.ContainsFunc(approvers, holds) {
			if err := b.outbox.Void(tx, c); err != nil {
				return err
			}
		}
	}
	for _, vote := range p.Votes {
		if slices.ContainsFunc(approvers, func(a people.Person) bool { return a.Name == vote.Person }) {
			continue
		}
		if err := tx.Exec(`DELETE FROM votes WHERE proposal = ? AND person = ?`, p.ID, vote.Person); err != nil {
			return err
		}
		if _, err := b.show(tx, p.ID); err != nil {
			return err
		}
	}
	return b.outbox.Share(tx, p.ID, b.recipients(audience))
}

// revokeFromUnlisted keeps whoever is next listed under a name from inheriting its grants.
func revokeFromUnlisted(tx *store.Tx) error {
	everyone, err := people.All(tx)
	grants, grantsErr := Grants(tx)
	err = errors.Join(err, grantsErr)
	for _, g := range grants {
		name, isByHand := strings.CutPrefix(g.Agent, byHand)
		if err == nil && isByHand && !slices.ContainsFunc(everyone, func(p people.Person) bool { return p.Name == name }) {
			_, err = Revoke(tx, audit.System("people"), g.ID)
		}
	}
	return err
}
