package admin

import (
	"errors"
	"slices"
	"time"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/cmd/internal/backup"
	"countersign/engine/budget"
	"countersign/engine/control"
	"countersign/engine/module/page"
	"countersign/store"
	"countersign/store/refusal"
)

// troubleShownFor is how long a failed action stays on the first page. An unknown one stays until it is dismissed.
const troubleShownFor = 3 * 24 * time.Hour

type nowPage struct {
	control.Status
	Proposals  []control.ProposalReport
	Deliveries []relay.Delivery
	Actions    []troubledAction
	Spend      []budget.Spend
	Budget     control.Budget
	// Backups says what is wrong with the automatic backups, if anything.
	Backups string
}

// A troubledAction has failed or is unknown.
type troubledAction struct {
	Subject, State, Agent, Summary, Cause string
	At                                    time.Time
}

func (v *visit) now() (any, error) {
	pending, err := approvals.InState(v.DB, approvals.Pending, page.Rows)
	if err != nil {
		return nil, err
	}
	// The remaining reads do not depend on each other.
	var data nowPage
	var errs [7]error
	data.Status, errs[0] = v.Control.Status(v.DB, true)
	data.Proposals, errs[1] = control.ReportOn(v.DB, pending...)
	data.Deliveries, errs[2] = relay.Undelivered(v.DB, page.Rows)
	data.Actions, errs[3] = v.troubledActions()
	data.Spend, errs[4] = v.server.spendToday()
	data.Budget, errs[5] = v.Control.Budget(v.DB)
	data.Backups, errs[6] = backup.Trouble(v.DB)
	return data, errors.Join(errs[:]...)
}

func (s *Server) spendToday() ([]budget.Spend, error) {
	return budget.Since(s.DB, budget.DayOf(time.Now(), s.Settings().Zone))
}

func (v *visit) troubledActions() ([]troubledAction, error) {
	since := time.Now().Add(-troubleShownFor)
	proposals, err := approvals.Unsettled(v.DB, since, page.Rows)
	var actions []troubledAction
	for _, p := range proposals {
		actions = append(actions, troubledAction{p.ID, string(p.State), p.Caller(), p.Summary, p.Outcome, p.DecidedAt})
	}
	calls, callsErr := control.UncheckedCalls(v.DB, page.Rows)
	for _, c := range calls {
		actions = append(actions, troubledAction{c.Run, "unknown", c.Agent, c.Summary, "Look at its target.", c.At})
	}
	slices.SortFunc(actions, func(a, b troubledAction) int { return b.At.Compare(a.At) })
	return actions, errors.Join(err, callsErr)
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

func (p *post) decide() (string, error) {
	p.PostForm.Set("proposal", p.PathValue("id"))
	return p.writeAndSay(func(tx *store.Tx) (string, error) {
		verdict := approvals.Verdict(p.Field("verdict"))
		if verdict != approvals.No && p.Field("reason") != "" {
			return "", refusal.Errorf("nothing was approved: an approval covers the call as it stands, so clear the reason or reject")
		}
		proposal, err := p.Control.Decide(tx, p.By, p.PathValue("id"), verdict, p.Field("reason"))
		return proposal.ID + " is " + proposal.History() + ".", err
	})
}

func (p *post) changeDelivery() (string, error) {
	id := p.PathValue("id")
	switch p.Field("action") {
	case "retry":
		return "Queued " + id + " again.", p.Write(func(tx *store.Tx) error { return p.Outbox.Retry(tx, p.By.Audit, id) })
	case "dismiss":
		return "Dismissed " + id + ".", p.Write(func(tx *store.Tx) error { return relay.Dismiss(tx, p.By.Audit, id) })
	}
	return "", page.ErrUnknownAction
}

func (v *visit) output() (_ any, err error) {
	data := struct {
		ID      string
		Outputs []control.Output
	}{ID: v.PathValue("id")}
	data.Outputs, err = control.Outputs(v.DB, data.ID)
	return data, err
}

func (p *post) dismiss() (string, error) {
	p.PostForm.Set("action", p.PathValue("id"))
	return p.writeAndSay(func(tx *store.Tx) (string, error) {
		return p.Control.Dismiss(tx, p.By, p.PathValue("id"), p.Field("finding"))
	})
}
