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

// stillEntitled reports whether what a person approved still counts: they are an approver,
// and the account through which they did so, if any, is still theirs. The operator, "", always is.
func stillEntitled(q store.Querier, name, channel, account string) (bool, error) {
	if name == "" {
		return true, nil
	}
	person, listed, err := people.ByName(q, name)
	return listed && person.Role == people.Approver && (account == "" || person.Accounts[channel] == account), err
}

// VoidVoters returns those whose approval of the proposal no longer counts.
func VoidVoters(q store.Querier, id string) ([]string, error) {
	type vote struct{ person, channel, account string }
	votes, err := store.All(q, func(v *vote) []any { return []any{&v.person, &v.channel, &v.account} },
		`SELECT person, channel, account FROM votes WHERE proposal = ? AND approves ORDER BY rowid`, id)
	if err != nil {
		return nil, err
	}
	var void []string
	for _, v := range votes {
		entitled, err := stillEntitled(q, v.person, v.channel, v.account)
		if err != nil {
			return nil, err
		}
		if !entitled {
			void = append(void, v.person)
		}
	}
	return void, nil
}

func dropVotes(tx *store.Tx, id string, voters []string) error {
	return tx.Exec(`DELETE FROM votes WHERE proposal = ? AND person IN (SELECT value FROM json_each(?))`, id, store.JSON(voters))
}

// AskAgain makes an approved call that has not started pending again, without the votes of
// those people. It gets new cards and a new lifetime.
func (b *Service) AskAgain(tx *store.Tx, p Proposal, voters []string) error {
	names := strings.Join(voters, " and ")
	lifetime := time.Duration(p.lifetimeMillis) * time.Millisecond
	notes := slices.Insert(p.Notes, 0, Warning+"The approval by "+names+" no longer counts, as their role or account was removed. It has not run.")
	moved, err := tx.Changed(`UPDATE proposals SET state = 'pending', decided_at = 0, granted = '', escalate_at = 0, expires_at = ?, remind_at = ?, notes = ?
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
		relay.Line(relay.Strong("↩️ Approval void"), " · ", p.ID),
		relay.Line("The approval by ", names, " no longer counts, so this has not run. A new card asks again."),
		relay.Line("Action: ", relay.Excerpt(p.Summary, longestLine)),
	)}}
	if err := b.outbox.Rewrite(tx, closed); err != nil {
		return err
	}
	if p, err = Get(tx, p.ID); err != nil {
		return err
	}
	return b.sendCards(tx, p)
}

// RevokeVoidGrants ends the grants of approvers who are none any more, and those for the own
// calls of people who are not listed, which a namesake would inherit. It returns them.
func RevokeVoidGrants(tx *store.Tx) (revoked []Grant, err error) {
	grants, err := Grants(tx)
	if err != nil {
		return nil, err
	}
	for _, g := range grants {
		holds, err := g.holds(tx)
		if err != nil {
			return nil, err
		}
		if holds {
			continue
		}
		if _, err := Revoke(tx, audit.System("people"), g.ID); err != nil {
			return nil, err
		}
		revoked = append(revoked, g)
	}
	return revoked, nil
}

func (g Grant) holds(q store.Querier) (bool, error) {
	if name, isByHand := strings.CutPrefix(g.Agent, manualPrefix); isByHand && name != "" {
		if _, listed, err := people.ByName(q, name); err != nil || !listed {
			return false, err
		}
	}
	if g.GrantedBy == operator {
		return true, nil
	}
	return stillEntitled(q, g.GrantedBy, g.channel, g.account)
}
