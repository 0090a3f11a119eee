package approvals

import (
	"fmt"

	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
)

// OffersTerm reports whether a grant that ends can come with the proposal's approval.
func (p *Proposal) OffersTerm() bool { return p.Grantable && p.Taint == "" || p.OffersIdentical() }

// OffersIdentical reports whether such a grant would cover only the identical call.
// Someone who joins a proposal can bring not_requester to it.
func (p *Proposal) OffersIdentical() bool {
	return p.Taint != "" && p.Facts.Repeatable && !p.NotRequester
}

// OffersTask reports whether such a grant can be for a task. A task that makes the call itself ends with that call.
func (p *Proposal) OffersTask() bool { return p.OffersTerm() && p.Task != "" && p.Kind() == AgentCall }

// identicalAllows says what a grant for the identical call would cover.
func (p *Proposal) identicalAllows() string {
	allows := fmt.Sprintf("only this identical call, up to %d more times", mostIdenticalCalls)
	if p.Facts.Network { // only the files that it runs are part of the call
		allows += ", even if the files that it reads or sends change"
	}
	return allows
}

// checkTerm refuses a grant that the proposal's card does not offer.
func (p *Proposal) checkTerm(q store.Querier, t Term) error {
	switch lasts := t == (Term{}); {
	case lasts && p.Grantable:
		return nil
	case lasts && p.OffersTerm():
		return refusal.Errorf("Always allow is not offered for %s, as it follows outside text; approve it this once, "+
			"or add a duration such as 1h to allow only the identical call", p.ID)
	case lasts:
		return refusal.Errorf("Always allow is not offered for %s; approve it this once instead", p.ID)
	case !p.OffersTerm():
		return refusal.Errorf("a grant is not offered for %s; approve it this once instead", p.ID)
	case p.OffersIdentical() && t.Duration > longestIdenticalTerm:
		return refusal.Errorf("nothing was approved: %s follows outside text, so it can be allowed for at most 24h", p.ID)
	case !t.Task:
		return nil
	case !p.OffersTask():
		return refusal.Errorf("nothing was approved: %s is not an agent's work on a task; give a duration such as 1h instead", p.ID)
	}
	// A proposal outlives its own task if others wait for it too.
	waits, err := store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM waiters WHERE proposal = ? AND task = ?)`, p.ID, p.Task)
	if err != nil || waits {
		return err
	}
	return refusal.Errorf("nothing was approved: task %s no longer waits for %s; approve it this once, or give a duration such as 1h", p.Task, p.ID)
}

// grantChoices are the buttons that approve and make a grant. Those that cover the same calls share one line of the card.
func (p *Proposal) grantChoices() (choices []relay.Choice) {
	always := relay.Choice{Label: "Always allow", Verb: string(Always), Note: "allows " + text.Line(p.AlwaysAllows(), longestLine)}
	hour := relay.Choice{Label: "Allow 1 hour", Verb: string(Always), Args: "1h", Unlisted: !p.OffersIdentical()}
	switch {
	case p.OffersIdentical():
		if hour.Note = "allows " + p.identicalAllows(); p.OffersTask() {
			hour.Hint = "(or task)"
		}
	case p.OffersTask():
		always.Hint = "[1h|task]"
	case p.OffersTerm():
		always.Hint = "[1h]"
	}
	if p.Grantable {
		choices = append(choices, always)
	}
	if p.OffersTerm() {
		choices = append(choices, hour)
	}
	if p.OffersTask() {
		choices = append(choices, relay.Choice{Label: "Allow for task", Verb: string(Always), Args: taskTerm, Unlisted: true})
	}
	return choices
}

// TermsAllow says in a sentence or two what the buttons for grants that end would cover.
func (p *Proposal) TermsAllow() string {
	covers := "the same calls as “Always allow”"
	if p.OffersIdentical() {
		covers = p.identicalAllows()
	}
	says := "“Allow 1 hour” covers " + covers + "."
	if p.OffersTask() {
		says += " So does “Allow for task”, within " + p.Task + " and until that ends."
	}
	return says
}

// GrantedAllows says what the grant that came with the approval covers, and for how long.
func (p *Proposal) GrantedAllows() string {
	switch {
	case p.GrantedFor == "":
		return "such calls from now on" + p.GrantException()
	case p.OffersIdentical():
		return "allowed " + p.GrantedFor + ": " + p.identicalAllows()
	}
	return "such calls " + p.GrantedFor + p.GrantException()
}

// grantHistory continues "approved by alice", if a grant came with that.
func (p *Proposal) grantHistory() string {
	switch {
	case p.Granted == "":
		return ""
	case p.GrantedFor == "":
		return ", with Always allow (" + p.Granted + ")"
	case p.OffersIdentical():
		return ", with the identical call allowed " + p.GrantedFor + " (" + p.Granted + ")"
	}
	return ", with such calls allowed " + p.GrantedFor + " (" + p.Granted + ")"
}
