package admin

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/cmd/internal/backup"
	"countersign/engine/control"
	"countersign/engine/module"
	"countersign/engine/module/page"
	"countersign/store"
	"countersign/taskboard"
)

// troubleShownFor is how long a failed action stays on the first page. An unknown one stays until it is dismissed.
const troubleShownFor = 3 * 24 * time.Hour

type nowPage struct {
	control.Status
	Faults []fault
	// Cards are the proposals that are shown in full, and Underway the approved ones that get a line each.
	Cards, Underway []control.ProposalReport
	Tasks           []taskboard.Task
	Deliveries      []relay.Delivery
	Actions         []troubledAction
	Budget          control.Budget
	// Backups says what is wrong with the automatic backups, if anything.
	Backups string
}

// Paused returns the ids of the agents that are.
func (p nowPage) Paused() (ids []string) {
	for _, a := range p.Agents {
		if a.State == "paused" {
			ids = append(ids, a.ID)
		}
	}
	return ids
}

// A fault is a channel, or a part of a module, that does not work.
type fault struct {
	Noun string
	module.Part
}

// A troubledAction has failed or is unknown.
type troubledAction struct {
	Subject, State, Agent, Summary, Cause string
	At                                    time.Time
}

func (v *visit) now() (any, error) {
	var data nowPage
	var err error
	if data.Status, err = v.Control.Status(v.DB, true); err != nil {
		return nil, err
	}
	// The remaining reads do not depend on each other.
	var errs [7]error
	data.Faults, errs[0] = v.faults(data.Channels)
	data.Cards, data.Underway, errs[1] = v.openProposals()
	data.Tasks, errs[2] = taskboard.AwaitingPeople(v.DB, page.Rows)
	data.Deliveries, errs[3] = relay.Undelivered(v.DB, page.Rows)
	data.Actions, errs[4] = v.troubledActions()
	data.Budget, errs[5] = v.Control.Budget(v.DB)
	data.Backups, errs[6] = backup.Trouble(v.DB)
	return data, errors.Join(errs[:]...)
}

func (v *visit) faults(channels []relay.Health) (faults []fault, err error) {
	for _, h := range channels {
		if h.State != channel.OK {
			faults = append(faults, fault{"Channel", module.Part{Name: h.Name, State: string(h.State), Cause: h.Cause, Remedy: h.Remedy, Since: h.Since}})
		}
	}
	statuses, err := v.Statuses(v.DB, true)
	for _, status := range statuses {
		for _, part := range status.Parts {
			if part.Cause != "" {
				faults = append(faults, fault{status.Noun, part})
			}
		}
	}
	return faults, err
}

func (v *visit) openProposals() (cards, underway []control.ProposalReport, err error) {
	pending, err := approvals.InState(v.DB, approvals.Pending, page.Rows)
	if err != nil {
		return nil, nil, err
	}
	if cards, err = v.withCardsShown(pending); err != nil {
		return nil, nil, err
	}
	for _, state := range []approvals.State{approvals.Running, approvals.Approved} {
		proposals, err := approvals.InState(v.DB, state, page.Rows)
		if err != nil {
			return nil, nil, err
		}
		reports, err := control.ReportOn(v.DB, slices.DeleteFunc(proposals, func(p approvals.Proposal) bool { return slices.Contains(v.cardsShown(), p.ID) })...)
		if err != nil {
			return nil, nil, err
		}
		underway = append(underway, reports...)
	}
	return cards, underway, nil
}

func (v *visit) troubledActions() ([]troubledAction, error) {
	since := time.Now().Add(-troubleShownFor)
	proposals, err := approvals.Unsettled(v.DB, since, page.Rows)
	var actions []troubledAction
	for _, p := range proposals {
		actions = append(actions, troubledAction{p.ID, string(p.State), p.Caller(), cmp.Or(p.Wording.Title, p.Summary), p.Outcome, p.DecidedAt})
	}
	calls, callsErr := control.UncheckedCalls(v.DB, page.Rows)
	for _, c := range calls {
		actions = append(actions, troubledAction{c.Run, "unknown", c.Agent, c.Summary, "Look at its target.", c.At})
	}
	slices.SortFunc(actions, func(a, b troubledAction) int { return b.At.Compare(a.At) })
	return actions, errors.Join(err, callsErr)
}

func (p *post) changeDelivery() (string, error) {
	id := p.PathValue("id")
	switch p.Action() {
	case "retry":
		return "Queued " + id + " again.", p.Write(func(tx *store.Tx) error { return p.Outbox.Retry(tx, p.By.Audit, id) })
	case "dismiss":
		return "Dismissed " + id + ".", p.Write(func(tx *store.Tx) error { return relay.Dismiss(tx, p.By.Audit, id) })
	}
	return "", page.ErrUnknownAction
}

func (p *post) dismiss() (string, error) {
	return p.writeAndSay(func(tx *store.Tx) (string, error) {
		return p.Control.Dismiss(tx, p.By, p.PathValue("id"), p.Field("finding"))
	})
}

func (v *visit) countWaiting() (int, error) {
	proposals, err := approvals.Count(v.DB, approvals.Pending)
	if err != nil {
		return 0, err
	}
	tasks, err := taskboard.CountAwaitingPeople(v.DB)
	return proposals + tasks, err
}
