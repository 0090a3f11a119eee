package approvals

import (
	"slices"
	"strings"
	"time"

	"countersign/channel/people"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// OnCall returns the approvers and groups who get new cards first.
func OnCall(q store.Querier) ([]string, error) {
	names, err := store.Values[string](q, `SELECT person FROM on_call ORDER BY person`)
	if err != nil || len(names) == 0 {
		return nil, err
	}
	everyone, err := people.All(q)
	return slices.DeleteFunc(names, func(name string) bool {
		return !slices.ContainsFunc(everyone, func(p people.Person) bool {
			return p.In([]string{name}) && (p.Role == people.Approver || people.IsGroup(name))
		})
	}), err
}

// SetOnCall replaces those on call. Without any, every approver gets each card at once.
func (s *Service) SetOnCall(tx *store.Tx, by audit.Actor, names []string) error {
	if err := tx.Exec(`DELETE FROM on_call`); err != nil {
		return err
	}
	for _, name := range names {
		name = strings.ToLower(strings.TrimPrefix(name, "@"))
		if err := checkOnCall(tx, name); err != nil {
			return err
		}
		if err := tx.Exec(`INSERT OR IGNORE INTO on_call VALUES (?)`, name); err != nil {
			return err
		}
	}
	if err := audit.Append(tx, by, "oncall.set", "", audit.Detail{"people": strings.Join(names, ", ")}); err != nil {
		return err
	}
	return s.Reissue(tx)
}

func checkOnCall(q store.Querier, name string) error {
	if people.IsGroup(name) {
		everyone, err := people.All(q)
		if groups := people.GroupsOf(everyone).Entries(); err == nil && !slices.Contains(groups, name) {
			err = refusal.Errorf("there is no group %q, or it has no members; %s", text.Line(name, 60), text.Suggest(name, groups))
		}
		return err
	}
	p, err := people.Named(q, name)
	if err == nil && p.Role != people.Approver {
		err = refusal.Errorf("%s is a %s, and only an approver can be on call by name; for members, write group:NAME", p.Name, p.Role)
	}
	return err
}

// Deciders returns those who may decide on the proposal. One whom it [Proposal.Bars] can only reject it.
func (p *Proposal) Deciders(q store.Querier) ([]people.Person, error) {
	everyone, err := people.All(q)
	return slices.DeleteFunc(everyone, func(a people.Person) bool { return !p.Admits(a) }), err
}

// audience returns who should have a card by now. Until it is time to escalate, that is only
// those on call, provided that they are enough to decide.
func (p *Proposal) audience(q store.Querier) ([]people.Person, error) {
	deciders, err := p.Deciders(q)
	if err != nil || p.escalateAt.IsZero() {
		return deciders, err
	}
	onCall, err := OnCall(q)
	first := slices.DeleteFunc(slices.Clone(deciders), func(a people.Person) bool { return !a.In(onCall) })
	if p.Able(first) < p.Need {
		return deciders, err
	}
	return first, err
}

// escalateDue sends the cards that those on call have not answered to the other approvers,
// and returns when the next escalation is due.
func (s *Service) escalateDue(tx *store.Tx) (time.Time, error) {
	due, err := store.Values[string](tx, `UPDATE proposals SET escalate_at = 0 WHERE state = 'pending' AND escalate_at BETWEEN 1 AND ? RETURNING 'p' || number`, tx.Now)
	if err != nil {
		return time.Time{}, err
	}
	for _, id := range due {
		p, err := Get(tx, id)
		if err != nil {
			return time.Time{}, err
		}
		if err := s.reissue(tx, p); err != nil {
			return time.Time{}, err
		}
		if err := audit.Append(tx, audit.System("on-call"), "proposal.escalated", id, nil); err != nil {
			return time.Time{}, err
		}
	}
	return store.Value[time.Time](tx, `SELECT min(escalate_at) FROM proposals WHERE state = 'pending' AND escalate_at > 0`)
}
