package approvals

import (
	"slices"
	"strings"

	"countersign/channel/people"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// maxReason is in characters. A longer reason is shortened.
const maxReason = 10_000

// A Verdict is what a person answers.
type Verdict string

// The verdicts.
const (
	Yes Verdict = "approve"
	// Always approves, and grants the agent such calls for the decision's Term.
	Always Verdict = "always"
	No     Verdict = "reject"
)

// A Decision is a verdict on a proposal.
type Decision struct {
	Proposal string
	Verdict  Verdict
	Reason   string
	Term     Term
	// Person must be on the proposal's [Panel]. Empty means the operator, who cannot give an approval
	// for which it matters who gives it.
	Person string
	Actor  audit.Actor
}

// Decide is the one way for a person's answer to take effect. A decision that changes
// nothing is a [refusal.Error] that says what became of the proposal. The proposal stays
// pending while it lacks a second approval.
func (s *Service) Decide(tx *store.Tx, d Decision) (Proposal, error) {
	p, err := Get(tx, d.Proposal)
	if err != nil {
		return p, err
	}
	if err := s.checkDecision(tx, p, d); err != nil {
		return p, err
	}
	// The CLI and the admin page are not channels, so a decision made there has no account.
	person, _, err := people.ByName(tx, d.Person)
	if err != nil {
		return p, err
	}
	account := person.Accounts[d.Actor.Channel]
	err = tx.Exec(`INSERT OR REPLACE INTO votes VALUES (?, ?, ?, ?, ?)`, p.ID, d.Person, d.Actor.Channel, d.Verdict != No, account)
	if err != nil {
		return p, err
	}
	state, detail := Approved, audit.Detail{"agent": p.Agent, "tool": p.Tool, "digest": p.Digest}
	switch {
	case d.Verdict == No:
		state, p.Reason = Rejected, text.Shorten(tx.Scrub(strings.TrimSpace(d.Reason)), maxReason)
		detail["reason"] = p.Reason
	case len(p.Votes)+1 < p.Need:
		if err := audit.Append(tx, d.Actor, "proposal.voted", p.ID, detail); err != nil {
			return p, err
		}
		return s.updateCards(tx, p.ID)
	case d.Verdict == Always:
		p.GrantedFor = d.Term.words(p.Task)
		if p.Granted, err = grant(tx, d, account, p); err != nil {
			return p, err
		}
	}
	moved, err := tx.Changed(`UPDATE proposals SET state = ?, reason = ?, granted = ?, granted_for = ?, decided_at = ? WHERE id = ? AND state = 'pending'`,
		state, p.Reason, p.Granted, p.GrantedFor, tx.Now, p.ID)
	if err != nil {
		return p, err
	}
	if !moved {
		return p, refusal.Errorf("%s is no longer pending", p.ID)
	}
	return s.announce(tx, d.Actor, p.ID, detail)
}

// checkDecision refuses a decision that must not count.
func (s *Service) checkDecision(tx *store.Tx, p Proposal, d Decision) error {
	var person people.Person
	if d.Person != "" {
		var err error
		if person, err = people.Named(tx, d.Person); err != nil {
			return err
		}
		if len(p.Approvers) == 0 && person.Role != people.Approver {
			return refusal.Errorf("only an approver can decide, and %s is a %s", person.Name, person.Role)
		}
	}
	if p.State == Pending {
		// Its time may be up a moment before the worker gets to it.
		deadline, err := p.deadline(tx)
		if err != nil {
			return err
		}
		if !deadline.After(tx.Now) {
			p.State = Expired
		}
	}
	switch {
	case p.State != Pending:
		return refusal.Errorf("nothing changed: %s was already %s", p.ID, p.History())
	case !p.Admits(person) && (d.Person != "" || d.Verdict != No):
		return refusal.Errorf("only %s can decide on %s", p.Who(), p.ID)
	case d.Verdict == No:
		return nil
	case d.Verdict != Yes && d.Verdict != Always:
		return refusal.Errorf("%q is not a verdict", d.Verdict)
	case p.NotRequester && d.Person == "":
		return refusal.Errorf("%s needs a named approver who did not ask for it; say who you are with --as PERSON, or sign in with `countersign admin url PERSON`", p.ID)
	case p.Bars(d.Person):
		return refusal.Errorf("you asked for %s, so someone else has to approve it; you can still reject it", p.ID)
	case p.Need > 1 && d.Person == "":
		return refusal.Errorf("%s needs two named approvers; say who you are with --as PERSON, or sign in with `countersign admin url PERSON`", p.ID)
	case slices.ContainsFunc(p.Votes, func(v Vote) bool { return v.Person == d.Person }):
		return refusal.Errorf("you have approved %s already; it waits for a second person", p.ID)
	case d.Verdict == Always:
		return p.checkTerm(tx, d.Term)
	}
	return nil
}

// announce audits the state that a proposal has just entered, and updates its cards.
func (s *Service) announce(tx *store.Tx, by audit.Actor, id string, detail audit.Detail) (Proposal, error) {
	p, err := s.updateCards(tx, id)
	if err != nil {
		return p, err
	}
	return p, audit.Append(tx, by, "proposal."+string(p.State), id, detail)
}

// updateCards rewrites every copy of a proposal's card, and returns the proposal as it is now.
func (s *Service) updateCards(tx *store.Tx, id string) (Proposal, error) {
	p, err := Get(tx, id)
	if err != nil {
		return p, err
	}
	return p, s.outbox.Rewrite(tx, s.card(p))
}

// Dismiss records that a person has looked into a failed or unknown action, which ends the
// warnings about it. The note says who looked and what they found. The state stays as it is.
func (s *Service) Dismiss(tx *store.Tx, by audit.Actor, id, note string) (Proposal, error) {
	p, err := Get(tx, id)
	switch {
	case err != nil:
		return p, err
	case p.State != Unknown && p.State != Failed:
		return p, refusal.Errorf("%s is %s; only an action that failed, or whose outcome is unknown, can be dismissed", p.ID, p.State)
	case p.Dismissed != "":
		return p, refusal.Errorf("nothing changed: %s was already %s", p.ID, p.Dismissed)
	}
	if err := tx.Exec(`UPDATE proposals SET dismissed = ? WHERE id = ?`, tx.Scrub(note), p.ID); err != nil {
		return p, err
	}
	if err := audit.Append(tx, by, "proposal.dismissed", p.ID, audit.Detail{"finding": note}); err != nil {
		return p, err
	}
	return s.updateCards(tx, p.ID)
}
