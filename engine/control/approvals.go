package control

import (
	"slices"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
)

// Decide records the actor's verdict on a proposal. It trusts the caller to have made
// sure that they meant this one: in chat, use [Control.DecideByCode]. The words are the
// reason for a rejection, or the [approvals.Term] of a grant.
func (c *Control) Decide(tx *store.Tx, by Actor, id string, verdict approvals.Verdict, words string) (p approvals.Proposal, err error) {
	d := approvals.Decision{Proposal: id, Verdict: verdict, Person: by.Person.Name, Actor: by.Audit}
	if verdict != approvals.Always {
		d.Reason = words
	} else if d.Term, err = approvals.ParseTerm(words); err != nil {
		return p, err
	}
	return c.Workflow.Decide(tx, d)
}

// DecideByCode records a verdict on the proposal whose card carried the code. An id will
// not do in chat, where anyone can post a button that makes its presser say anything.
func (c *Control) DecideByCode(tx *store.Tx, by Actor, code string, verdict approvals.Verdict, words string) (approvals.Proposal, error) {
	if err := c.mustDecideSome(by, "decide on a proposal"); err != nil {
		return approvals.Proposal{}, err
	}
	card, valid, err := relay.CopyByCode(tx, code, by.Person.Name)
	if err != nil {
		return approvals.Proposal{}, err
	}
	if !valid {
		return approvals.Proposal{}, refusal.Errorf("that is not the code of one of your cards; " +
			"use the code on your own card, which the command pending also shows in your direct chat")
	}
	return c.Decide(tx, by, card.Subject, verdict, words)
}

// DecidesSome reports whether the actor is an approver, or a member whom some rule names.
func (c *Control) DecidesSome(by Actor) bool {
	return by.IsApprover() || c.Workflow.Settings().NamesApprover(by.Person)
}

func (c *Control) mustDecideSome(by Actor, to string) error {
	if c.DecidesSome(by) {
		return nil
	}
	return by.MustBeApprover(to)
}

// ProposalOnCard returns the proposal with that id or code, if the actor has a valid copy of its card.
func (c *Control) ProposalOnCard(q store.Querier, by Actor, idOrCode string) (approvals.Proposal, error) {
	if err := c.mustDecideSome(by, "see the details of a proposal"); err != nil {
		return approvals.Proposal{}, err
	}
	p, err := proposalOnCard(q, by, idOrCode)
	// A closed card stays in the chat of someone who has left its group.
	if err == nil && !by.IsApprover() && !p.Admits(by.Person) {
		return approvals.Proposal{}, refusal.Errorf("only %s can see the details of %s", p.Who(), p.ID)
	}
	return p, err
}

func proposalOnCard(q store.Querier, by Actor, idOrCode string) (approvals.Proposal, error) {
	card, valid, err := relay.CopyByCode(q, idOrCode, by.Person.Name)
	if err != nil {
		return approvals.Proposal{}, err
	}
	if valid {
		return approvals.Get(q, card.Subject)
	}
	id := strings.ToLower(idOrCode)
	copies, err := relay.Copies(q, id)
	if err != nil {
		return approvals.Proposal{}, err
	}
	if !strings.HasPrefix(id, "p") || !slices.ContainsFunc(copies, func(c relay.Copy) bool { return c.To.Person == by.Person.Name }) {
		return approvals.Proposal{}, refusal.Errorf("you have no card with that id or code; use the id that ends the first line of your card, such as p3")
	}
	return approvals.Get(q, id)
}

// Revoke ends a grant.
func (c *Control) Revoke(tx *store.Tx, by Actor, id string) (approvals.Grant, error) {
	if err := by.MustBeApprover("revoke a grant"); err != nil {
		return approvals.Grant{}, err
	}
	return approvals.Revoke(tx, by.Audit, id)
}

// A ProposalReport is a proposal and how its cards have fared.
type ProposalReport struct {
	approvals.Proposal
	Cards []relay.CopyStatus `json:"cards"`
	// HasOutput means that [Outputs] has what its call printed.
	HasOutput bool `json:"has_output,omitempty"`
	// HasPicture means that its cards carry the image that Picture describes.
	HasPicture bool          `json:"has_picture,omitempty"`
	Picture    relay.Picture `json:"-"`
	// Hold is set while a pause or a quarantine keeps an approved call from starting, and says what has to happen.
	Hold string `json:"hold,omitempty"`
}

// History is [approvals.Proposal.History], with what a call that has not ended waits for.
func (r ProposalReport) History() string {
	switch {
	case r.Hold != "":
		return r.Consent() + "; it waits until " + r.Hold
	case r.State == approvals.Running:
		return r.Consent() + "; it is running"
	case r.State == approvals.Approved && r.WaitsFor == "":
		return r.Consent() + "; it waits for its turn"
	}
	return r.Proposal.History()
}

func holdOn(q store.Querier, p approvals.Proposal) (string, error) {
	if p.State != approvals.Approved {
		return "", nil
	}
	if quarantined, err := guard.IsQuarantined(q, p.Agent); err != nil || quarantined {
		return "the quarantine of " + p.Agent + " is lifted", err
	}
	pauses, err := journal.LoadPauses(q)
	switch {
	case err != nil || !pauses.Covers(p.Agent):
		return "", err
	case p.Kind() == approvals.AgentCall:
		return p.Agent + ", which is paused, is resumed", nil
	}
	return "all work, which is paused, is resumed", nil
}

// Troubles returns what keeps its cards from arriving or from being answered.
func (r ProposalReport) Troubles() []string {
	if r.State != approvals.Pending {
		return nil
	}
	if len(r.Cards) == 0 {
		return []string{"No approver has an account to send a card to."}
	}
	var troubles []string
	for _, card := range r.Cards {
		if card.Trouble != "" {
			troubles = append(troubles, "Card for "+card.Person+" on "+card.Channel+" ("+card.Delivery+"): "+card.Trouble)
		}
	}
	return troubles
}

// ReportOn adds the state of their cards to proposals.
func ReportOn(q store.Querier, proposals ...approvals.Proposal) ([]ProposalReport, error) {
	reports := make([]ProposalReport, len(proposals))
	for i, p := range proposals {
		cards, err := relay.CardStatus(q, p.ID)
		if err != nil {
			return nil, err
		}
		reports[i] = ProposalReport{Proposal: p, Cards: cards}
		if reports[i].HasOutput, err = journal.HasOutputs(q, p.ID); err != nil {
			return nil, err
		}
		if reports[i].Picture, reports[i].HasPicture, err = relay.PictureOf(q, p.ID); err != nil {
			return nil, err
		}
		if reports[i].Hold, err = holdOn(q, p); err != nil {
			return nil, err
		}
	}
	return reports, nil
}

// SetOnCall names the approvers who get new cards first. Without any, all get them at once.
func (c *Control) SetOnCall(tx *store.Tx, by Actor, names []string) error {
	if err := by.MustBeApprover("say who is on call"); err != nil {
		return err
	}
	return c.Workflow.Approvals.SetOnCall(tx, by.Audit, names)
}

// Manual reports whether a person made the call without an agent.
func (r ProposalReport) Manual() bool { return r.Kind() == approvals.ManualCall && !r.ByTask() }

const maxQuestionBytes = 16 << 10

// Ask puts an outside program's question to the approvers. With a timeout it expires then, seen or
// not; without one, as any proposal does.
func (c *Control) Ask(tx *store.Tx, by audit.Actor, from, text string, timeout time.Duration) (approvals.Proposal, error) {
	if text = strings.TrimSpace(text); text == "" || len(text) > maxQuestionBytes {
		return approvals.Proposal{}, refusal.Errorf("a question needs text, of %d KiB at most", maxQuestionBytes>>10)
	}
	q := workflow.Question{Kind: workflow.ExternalQuestion, Text: text, From: from, Why: "a script waits for the answer"}
	if timeout > 0 {
		q.Deadline = tx.Now.Add(timeout)
	}
	return c.Workflow.Ask(tx, by, q)
}

// Unask withdraws a question that is still pending.
func (c *Control) Unask(tx *store.Tx, by audit.Actor, id string) error {
	_, err := c.Workflow.Approvals.Withdraw(tx, by, id, "the script stopped waiting")
	return err
}

// ExpireDue expires the proposals whose time is up, as the running service does.
func (c *Control) ExpireDue(tx *store.Tx) error {
	_, err := c.Workflow.ExpireDue(tx)
	return err
}

// An Answer is where a question of [Control.Ask] stands.
type Answer struct {
	ID string `json:"id"`
	// State is pending, approved, rejected, expired or withdrawn.
	State     approvals.State  `json:"state"`
	Votes     []approvals.Vote `json:"votes"`
	Reason    string           `json:"reason"`
	Summary   string           `json:"summary"`
	ExpiresAt time.Time        `json:"expires_at"`
}

// AnswerTo returns where the question with that id stands.
func AnswerTo(q store.Querier, id string) (Answer, error) {
	p, err := approvals.Get(q, id)
	a := Answer{ID: p.ID, State: p.State, Votes: p.Votes, Reason: p.Reason, Summary: p.History(), ExpiresAt: p.ExpiresAt}
	if p.State == approvals.Done {
		a.State = approvals.Approved
	}
	return a, err
}
