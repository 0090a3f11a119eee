package approvals

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
)

const (
	// stuckAfter is longer than any tool call without a time limit of its own.
	stuckAfter = 15 * time.Minute
	mostListed = 20
)

// ApproverChecks reports whether enough approvers get cards to satisfy the policies.
func (c Config) ApproverChecks(everyone []people.Person, policies ...Policy) []health.Result {
	const remedy = "List a person with role = \"approver\" under [people.NAME], and run `countersign pair NAME` for a channel in approvals.channels."
	var served, needTwo []string
	var results []health.Result
	for _, p := range everyone {
		switch {
		case p.Role != people.Approver:
		case len(relay.DirectChats(p, c.Channels)) > 0:
			served = append(served, p.Name)
		case len(p.Accounts) > 0:
			results = append(results, health.Warning("approver:"+p.Name, p.Name+" has no account on a channel that carries cards.",
				"Add their channel to approvals.channels, or run `countersign pair "+p.Name+"`."))
		}
	}
	for _, policy := range policies {
		for tool, rule := range policy {
			if rule == ApproveTwo && !slices.Contains(needTwo, tool) {
				needTwo = append(needTwo, tool)
			}
		}
	}
	slices.Sort(needTwo)
	switch {
	case len(served) == 0:
		return append(results, health.Failure("approvers", "No approver can get a card.", remedy))
	case len(served) == 1 && len(needTwo) > 0:
		return append(results, health.Failure("approvers",
			fmt.Sprintf("The policy for %s is approve:2, but only %s can get a card.", strings.Join(needTwo, ", "), served[0]), remedy))
	}
	return append(results, health.Good("approvers", "Cards go to %s.", strings.Join(served, ", ")))
}

// Checks reports the approved actions that are stuck, or whose outcome is unknown.
func Checks(q store.Querier, running bool) []health.Result {
	type action struct {
		id, tool string
		state    State
	}
	actions, err := store.All(q, func(a *action) []any { return []any{&a.id, &a.tool, &a.state} }, `SELECT id, tool, state FROM proposals
		WHERE state = 'running' OR state = 'unknown' AND dismissed = '' ORDER BY state, number DESC LIMIT ?`, mostListed)
	if err != nil {
		return []health.Result{health.Unreadable("actions", err)}
	}
	var results []health.Result
	for _, a := range actions {
		check, look := "action:"+a.id, "See `countersign approvals show "+a.id+"`, and look at its target before anyone asks for it again."
		switch {
		case a.state == Unknown:
			results = append(results, health.Warning(check, "Whether this "+a.tool+" took effect is unknown.",
				look+" Then `countersign approvals dismiss "+a.id+" WHAT HAPPENED` ends this warning."))
		case !running:
			results = append(results, health.Warning(check, "This "+a.tool+" was running when the service ended. The next start marks it unknown.", look))
		case isStuck(q, a.id):
			results = append(results, health.Warning(check, "This "+a.tool+" has been running for longer than any call should.",
				"Restart the service, which marks it unknown. "+look))
		}
	}
	if results == nil {
		results = append(results, health.Good("actions", "No approved action is stuck, or of unknown outcome."))
	}
	return results
}

func isStuck(q store.Querier, id string) bool {
	p, err := Get(q, id)
	if err != nil {
		return true
	}
	last, err := audit.Latest(q, id, 1)
	return err != nil || len(last) == 0 || time.Since(last[0].At) > stuckAfter+p.Facts.TimeLimit
}
