package approvals

import (
	"errors"
	"slices"

	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
)

// Reissue brings the open cards into line with the list of people: those who are no
// longer approvers lose their copies and their votes, and new approvers get copies.
func (b *Service) Reissue(tx *store.Tx) error {
	pending, err := InState(tx, Pending, -1)
	for _, p := range pending {
		if err == nil {
			err = b.reissue(tx, p)
		}
	}
	return err
}

func (b *Service) reissue(tx *store.Tx, p Proposal) error {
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
	void, err := VoidVoters(tx, p.ID)
	if err != nil {
		return err
	}
	if len(void) > 0 {
		if err := dropVotes(tx, p.ID, void); err != nil {
			return err
		}
		if err := b.Refresh(tx, p.ID); err != nil {
			return err
		}
	}
	return b.outbox.AddRecipients(tx, p.ID, b.recipients(audience))
}
