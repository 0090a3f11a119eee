package approvals

import (
	"slices"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
)

// stillEntitled reports whether a person's approval still counts: they are still on the panel,
// and still own the account that they approved from. The operator, named "", always counts.
func stillEntitled(q store.Querier, panel Panel, name, channel, account string) (bool, error) {
	if name == "" {
		return true, nil
	}
	person, listed, err := people.ByName(q, name)
	return listed && panel.Admits(person) && (account == "" || person.Accounts[channel] == account), err
}

// VoidVoters returns those whose approval of the proposal no longer counts.
func VoidVoters(q store.Querier, id string) ([]string, error) {
	type vote struct{ person, channel, account string }
	votes, err := store.All(q, func(v *vote) []any { return []any{&v.person, &v.channel, &v.account} },
		`SELECT person, channel, account FROM votes WHERE proposal = ? AND approves ORDER BY rowid`, id)
	if err != nil {
		return nil, err
	}
	p, _, err := store.Maybe(q, (*Proposal).fields, selectProposals+`WHERE id = ?`, id)
	if err != nil {
		return nil, err
	}
	var void []string
	for _, v := range votes {
		entitled, err := stillEntitled(q, p.Panel, v.person, v.channel, v.account)
		if err != nil {
			return nil, err
		}
		if !entitled || p.Bars(v.person) {
			void = append(void, v.person)
		}
	}
	return void, nil
}

// VoidVotesOf voids the approvals that a person has given outside chat. It is for someone who was
// removed and stays listed, whom a rule may still name.
func VoidVotesOf(tx *store.Tx, person string) error {
	return tx.Exec(`UPDATE votes SET account = 'removed' WHERE person = ? AND account = ''`, person)
}

func dropVotes(tx *store.Tx, id string, voters []string) error {
	return tx.Exec(`DELETE FROM votes WHERE proposal = ? AND person IN (SELECT value FROM json_each(?))`, id, store.JSON(voters))
}

// AskAgain makes an approved call that has not started pending again, without the votes of
// those people. It gets new cards and a new lifetime.
func (s *Service) AskAgain(tx *store.Tx, p Proposal, voters []string) error {
	names := strings.Join(voters, " and ")
	lifetime := time.Duration(p.lifetimeMillis) * time.Millisecond
	why := "their role, account or place in a group was removed"
	if slices.ContainsFunc(voters, p.Bars) {
		why = "they have asked for the same call"
	}
	notes := slices.Insert(p.Notes, 0, Warning+"The approval by "+names+" no longer counts, as "+why+". It has not run.")
	moved, err := tx.Changed(`UPDATE proposals SET state = 'pending', decided_at = 0, granted = '', granted_for = '', escalate_at = 0, expires_at = ?, remind_at = ?, notes = ?
		WHERE id = ? AND state = 'approved'`, tx.Now.Add(lifetime), reminderTime(tx.Now, lifetime), store.JSON(notes), p.ID)
	if err != nil || !moved {
		return err
	}
	if err := dropVotes(tx, p.ID, voters); err != nil {
		return err
	}
	if err := audit.Append(tx, audit.System("people"), "proposal.asked_again", p.ID, audit.Detail{"void": names}); err != nil {
		return err
	}
	closed := relay.Card{Subject: p.ID, Text: channel.Text{relay.Lines(
		relay.Line(inert(p.title(), longestTitleOnCard, channel.Bold), " · ", relay.Strong("↩️ Approval void"), " · ", p.ID),
		relay.Line("The approval by ", names, " no longer counts, so this has not run. A new card asks again."),
	)}}
	if err := s.outbox.Rewrite(tx, closed); err != nil {
		return err
	}
	if p, err = Get(tx, p.ID); err != nil {
		return err
	}
	return s.sendCards(tx, p)
}

// RevokeVoidGrants revokes and returns the grants given by people who are no longer approvers.
// It also revokes those for the manual calls of removed people, which a new person of the
// same name would otherwise inherit.
func RevokeVoidGrants(tx *store.Tx) (revoked []Grant, err error) {
	grants, err := Grants(tx)
	if err != nil {
		return nil, err
	}
	for _, g := range grants {
		valid, err := g.isValid(tx)
		if err != nil {
			return nil, err
		}
		if valid {
			continue
		}
		if _, err := Revoke(tx, audit.System("people"), g.ID); err != nil {
			return nil, err
		}
		revoked = append(revoked, g)
	}
	return revoked, nil
}

func (g Grant) isValid(q store.Querier) (bool, error) {
	if name, isManual := strings.CutPrefix(g.Agent, manualPrefix); isManual && name != "" {
		if _, listed, err := people.ByName(q, name); err != nil || !listed {
			return false, err
		}
	}
	if g.GrantedBy == operator {
		return true, nil
	}
	return stillEntitled(q, Panel{}, g.GrantedBy, g.channel, g.account)
}

// Reissue brings the open cards into line with the list of people: those who may no
// longer decide lose their copies and their votes, and those who now may get copies.
func (s *Service) Reissue(tx *store.Tx) error {
	pending, err := InState(tx, Pending, -1)
	if err != nil {
		return err
	}
	for _, p := range pending {
		if err := s.reissue(tx, p); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) reissue(tx *store.Tx, p Proposal) error {
	approvers, err := p.Deciders(tx)
	if err != nil {
		return err
	}
	audience, err := p.audience(tx)
	if err != nil {
		return err
	}
	copies, err := relay.Copies(tx, p.ID)
	if err != nil {
		return err
	}
	for _, c := range copies {
		ownsCopy := func(a people.Person) bool {
			return a.Name == c.To.Person && a.Accounts[c.To.Channel] == c.To.Place.Chat
		}
		if !slices.ContainsFunc(approvers, ownsCopy) {
			if err := s.outbox.Void(tx, c); err != nil {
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
		if err := s.Refresh(tx, p.ID); err != nil {
			return err
		}
	}
	return s.outbox.AddRecipients(tx, p.ID, s.recipients(audience))
}
