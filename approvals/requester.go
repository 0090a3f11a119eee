package approvals

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/text"
)

// askers returns everyone who has asked for the call, each once.
func (r Request) askers() (names []string) {
	for _, name := range append([]string{r.Requester}, r.AlsoAsked...) {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Barred returns those who cannot approve the call, because they have asked for it.
func (p *Proposal) Barred() []string {
	if !p.NotRequester {
		return nil
	}
	return p.askers()
}

// Bars reports whether the person is among the [Proposal.Barred].
func (p *Proposal) Bars(name string) bool { return slices.Contains(p.Barred(), name) }

// Able counts those among some deciders who can get a card and approve on it.
func (p *Proposal) Able(deciders []people.Person) (able int) {
	for _, each := range deciders {
		if len(each.Accounts) > 0 && !p.Bars(each.Name) {
			able++
		}
	}
	return able
}

// IsPutTo reports whether the person is among those who are to decide on the call. One that needed no card is put to nobody.
func (p *Proposal) IsPutTo(person people.Person) bool {
	return p.Admits(person) && (p.State == Pending || len(p.Votes) > 0)
}

// join notes who else asks for an open call that has not started. Under not_requester, their card
// loses its Approve button, and an approval that they have given is void.
func (s *Service) join(tx *store.Tx, id string, r Request, policy Result) error {
	p, err := Get(tx, id)
	if err != nil || p.State == Running {
		return err
	}
	for _, name := range r.askers() {
		if !slices.Contains(p.askers(), name) {
			p.AlsoAsked = append(p.AlsoAsked, name)
		}
	}
	p.NotRequester = p.NotRequester || policy.NotRequester
	err = tx.Exec(`UPDATE proposals SET also_asked = ?1, not_requester = ?2, grantable = grantable AND NOT ?2 WHERE id = ?3`, store.JSON(p.AlsoAsked), p.NotRequester, id)
	if err != nil || !p.NotRequester || p.State != Pending { // the votes of an approved call are checked before it starts
		return err
	}
	if err := s.reissue(tx, p); err != nil {
		return err
	}
	return s.Refresh(tx, id)
}

// CheckVotes refuses approvals that the panel would not accept, as the rules may have changed since they were given.
func (p *Proposal) CheckVotes(q store.Querier, now Panel) error {
	for _, v := range p.Votes {
		person, listed, err := people.ByName(q, v.Person)
		switch {
		case err != nil:
			return err
		case !now.Admits(person) || !listed && v.Person != "":
			return fmt.Errorf("only %s may approve it now", now.Who())
		case now.NotRequester && (v.Person == "" || slices.Contains(p.askers(), v.Person)):
			return errors.New("it now needs the approval of a named person who did not ask for it")
		}
	}
	return nil
}

func (p *Proposal) barredSentence() string {
	if len(p.Barred()) == 0 {
		return ""
	}
	return strings.Join(p.Barred(), " and ") + " asked for this, so someone else has to approve it."
}

// requesterLine is the line of a card that says who cannot approve, or is empty.
func (p *Proposal) requesterLine() channel.Block {
	if len(p.Barred()) == 0 {
		return channel.Block{}
	}
	return relay.Line(p.barredSentence())
}

// Restriction says who may decide and who may not approve, or is empty if any approver can.
func (p *Proposal) Restriction() string {
	if len(p.Approvers) == 0 {
		return p.barredSentence()
	}
	return strings.TrimSpace("Only " + p.Who() + ". " + p.barredSentence())
}

// Shortfall tells whoever asked that only so many are able to approve, which is too few.
func (p *Proposal) Shortfall(able int) string {
	who := p.Who()
	if len(p.Barred()) > 0 {
		who += " other than " + strings.Join(p.Barred(), " and ") + ", who asked for it"
	}
	reached := "no such person"
	if able > 0 {
		reached = fmt.Sprint("only ", able)
	}
	return fmt.Sprintf("%s cannot be approved as things stand. It needs %s from %s, but a card can reach %s. It stays open, and the operator can add someone.",
		p.ID, text.Count(p.Need, "approval"), who, reached)
}
