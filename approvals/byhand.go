package approvals

import (
	"errors"
	"slices"
	"strings"

	"countersign/channel/people"
	"countersign/store"
	"countersign/store/audit"
)

// byHand cannot start an agent's id.
const byHand = "run:"

// ByHand returns what stands for the agent in a call that a person makes without one.
// Grants and the limit on open proposals are therefore each person's own.
func ByHand(person string) string { return byHand + person }

// IsByHand reports whether a person made the call without an agent.
func (c Call) IsByHand() bool { return strings.HasPrefix(c.Agent, byHand) }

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

// Allow freezes a call that needs no card as approved, so that it runs at most once like
// any other. The identical call must not be open.
func (b *Book) Allow(tx *store.Tx, by audit.Stamp, d Draft, ruling Ruling, w Waiter) (Proposal, error) {
	id, err := b.insert(tx, d, ruling)
	if err == nil {
		err = addWaiter(tx, id, w)
	}
	if err == nil {
		err = tx.Exec(`UPDATE proposals SET state = 'approved', decided_at = ? WHERE id = ?`, tx.Now, id)
	}
	if err != nil {
		return Proposal{}, err
	}
	p, err := Get(tx, id)
	if err != nil {
		return p, err
	}
	return p, audit.Append(tx, by, "proposal.allowed", id, audit.Detail{"tool": d.Tool, "summary": d.Summary, "digest": p.Digest, "allowed": ruling.Why})
}

// AwaitedBy returns the ids of the open proposals that a run waits for, oldest first.
func AwaitedBy(q store.Querier, run string) ([]string, error) {
	return store.Values[string](q, `SELECT id FROM proposals WHERE state IN ('pending', 'approved', 'running')
		AND id IN (SELECT proposal FROM waiters WHERE task = '' AND run = ?) ORDER BY number`, run)
}
