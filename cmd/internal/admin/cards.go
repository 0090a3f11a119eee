package admin

import (
	"cmp"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/engine/control"
	"countersign/engine/module/page"
	"countersign/store"
	"countersign/store/refusal"
)

// cardsShown returns the ids of the proposals whose cards the browser shows, as a live update reports them.
func (v *visit) cardsShown() []string {
	ids := strings.Fields(v.Header.Get("X-Cards"))
	return ids[:min(len(ids), 2*page.Rows)]
}

// withCardsShown reports on the proposals and on those whose cards the browser shows, oldest first. So a
// card that has been decided stays in its place, and goes on to show the outcome.
func (v *visit) withCardsShown(proposals []approvals.Proposal) ([]control.ProposalReport, error) {
	for _, id := range v.cardsShown() {
		if slices.ContainsFunc(proposals, func(p approvals.Proposal) bool { return p.ID == id }) {
			continue
		}
		p, err := approvals.Get(v.DB, id)
		if refusal.Is(err) { // retention has deleted it
			continue
		}
		if err != nil {
			return nil, err
		}
		proposals = append(proposals, p)
	}
	slices.SortFunc(proposals, func(a, b approvals.Proposal) int { return cmp.Or(len(a.ID)-len(b.ID), strings.Compare(a.ID, b.ID)) })
	return control.ReportOn(v.DB, proposals...)
}

func (v *visit) proposal() (any, error) {
	p, err := approvals.Get(v.DB, v.PathValue("id"))
	if err != nil {
		return nil, err
	}
	reports, err := control.ReportOn(v.DB, p)
	if err != nil {
		return nil, err
	}
	return &reports[0], nil
}

// decide answers with words that stay true, as the card itself shows what becomes of the call.
func (p *post) decide() (string, error) {
	return p.writeAndSay(func(tx *store.Tx) (string, error) {
		// The button for a grant that ends sends its term after the verdict, as in chat.
		name, term, _ := strings.Cut(p.Field("verdict"), " ")
		verdict := approvals.Verdict(name)
		if verdict != approvals.No && p.Field("reason") != "" {
			return "", refusal.Errorf("nothing was approved: an approval covers the call as it stands, so clear the reason or reject")
		}
		proposal, err := p.Control.Decide(tx, p.By, p.PathValue("id"), verdict, cmp.Or(term, p.Field("reason")))
		switch {
		case verdict == approvals.No:
			return "You rejected " + proposal.ID + ".", err
		case proposal.State == approvals.Pending:
			return "You approved " + proposal.ID + ", as the first of two.", err
		}
		return "You approved " + proposal.ID + ".", err
	})
}
