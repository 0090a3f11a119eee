package control

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"countersign/approvals/guard"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/text"
)

const (
	// callStuckAfter is longer than any one tool call.
	callStuckAfter  = 15 * time.Minute
	mostCallsListed = 20
)

// HoldChecks reports what holds work back: pauses, quarantines and the budget.
func HoldChecks(q store.Querier) []health.Result {
	return slices.Concat(pauseChecks(q), quarantineChecks(q), budgetChecks(q))
}

func quarantineChecks(q store.Querier) (findings []health.Result) {
	quarantines, err := guard.Quarantines(q)
	if err != nil {
		return []health.Result{health.Unreadable("quarantines", err)}
	}
	for _, each := range quarantines {
		findings = append(findings, health.Warning("quarantine:"+each.Agent, each.Agent+" is quarantined: "+text.Line(each.Reason, 200),
			"Read the finding on the admin page, and lift the quarantine there."))
	}
	return findings
}

func budgetChecks(q store.Querier) []health.Result {
	waiting, err := journal.CountAtLimit(q, time.Now())
	switch {
	case err != nil:
		return []health.Result{health.Unreadable("budget", err)}
	case waiting > 0:
		return []health.Result{health.Warning("budget", "Waiting for the budget: "+text.Count(waiting, "run")+".",
			"See `countersign budget`. Approve the card that raises the limit, raise daily_usd, or wait for midnight.")}
	}
	return nil
}

func pauseChecks(q store.Querier) []health.Result {
	const check, remedy = "pauses", "Run `countersign resume` when the work should go on."
	pauses, err := journal.LoadPauses(q)
	switch {
	case err != nil:
		return []health.Result{health.Unreadable(check, err)}
	case pauses.All && len(pauses.Resumed) > 0:
		return []health.Result{health.Warning(check, "All work is paused, except that of "+strings.Join(pauses.Resumed, ", ")+".", remedy)}
	case pauses.All:
		return []health.Result{health.Warning(check, "All agents are paused.", remedy)}
	case len(pauses.Agents) > 0:
		return []health.Result{health.Warning(check, "Paused: "+strings.Join(pauses.Agents, ", ")+".", remedy)}
	}
	return []health.Result{health.Good(check, "No agent is paused.")}
}

// CallChecks reports the calls that needed no approval and are stuck, or of unknown outcome.
func CallChecks(q store.Querier, running bool) []health.Result {
	now := time.Now()
	stuckBefore := now.Add(-callStuckAfter)
	if !running {
		stuckBefore = time.Time{}
	}
	calls, err := journal.DoubtfulCalls(q, stuckBefore, mostCallsListed)
	if err != nil {
		return []health.Result{health.Unreadable("calls", err)}
	}
	var findings []health.Result
	for _, c := range calls {
		detail, remedy := "Whether its call of %s took effect is unknown.", "See `countersign runs show "+c.Run+"`, and look at the call's target."
		switch {
		case c.State == journal.CallUnknown:
			remedy += " Then `countersign approvals dismiss " + c.Run + " WHAT HAPPENED` ends this warning."
		case running:
			detail, remedy = "Its call of %s has been running for longer than any call should.", "Restart the service, which marks it unknown. "+remedy
		default:
			detail = "Its call of %s was running when the service ended. The next start marks it unknown."
		}
		findings = append(findings, health.Warning("call:"+c.Run, fmt.Sprintf(detail, c.Tool), remedy))
	}
	if findings == nil {
		findings = append(findings, health.Good("calls", "No tool call is stuck, or of unknown outcome."))
	}
	return findings
}
