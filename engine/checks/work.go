// Package checks holds the doctor's checks of what the engine keeps in its internal packages.
// None changes anything, and none needs a running engine.
package checks

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"countersign/approvals/guard"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/checkup"
	"countersign/store/words"
)

const (
	// callStuckAfter is longer than any one tool call.
	callStuckAfter  = 15 * time.Minute
	mostCallsListed = 20
)

// Holds reports what holds work back: pauses, quarantines and the budget.
func Holds(q store.Querier) []checkup.Finding {
	return slices.Concat(pauseChecks(q), quarantineChecks(q), budgetChecks(q))
}

func quarantineChecks(q store.Querier) (findings []checkup.Finding) {
	quarantines, err := guard.Quarantines(q)
	if err != nil {
		return []checkup.Finding{checkup.Unreadable("quarantines", err)}
	}
	for _, each := range quarantines {
		findings = append(findings, checkup.Warning("quarantine:"+each.Agent, each.Agent+" is quarantined: "+words.Line(each.Reason, 200),
			"Read the finding on the admin page, and lift the quarantine there."))
	}
	return findings
}

func budgetChecks(q store.Querier) []checkup.Finding {
	waiting, err := journal.CountAtLimit(q, time.Now())
	switch {
	case err != nil:
		return []checkup.Finding{checkup.Unreadable("budget", err)}
	case waiting > 0:
		return []checkup.Finding{checkup.Warning("budget", "Waiting for the budget: "+words.Count(waiting, "run")+".",
			"See `countersign budget`. Approve the card that raises the limit, raise daily_usd, or wait for midnight.")}
	}
	return nil
}

func pauseChecks(q store.Querier) []checkup.Finding {
	const check, remedy = "pauses", "Run `countersign resume` when the work should go on."
	pauses, err := journal.LoadPauses(q)
	switch {
	case err != nil:
		return []checkup.Finding{checkup.Unreadable(check, err)}
	case pauses.All && len(pauses.Resumed) > 0:
		return []checkup.Finding{checkup.Warning(check, "All work is paused, except that of "+strings.Join(pauses.Resumed, ", ")+".", remedy)}
	case pauses.All:
		return []checkup.Finding{checkup.Warning(check, "All agents are paused.", remedy)}
	case len(pauses.Agents) > 0:
		return []checkup.Finding{checkup.Warning(check, "Paused: "+strings.Join(pauses.Agents, ", ")+".", remedy)}
	}
	return []checkup.Finding{checkup.Good(check, "No agent is paused.")}
}

// Calls reports the calls that needed no approval and are stuck, or of unknown outcome.
func Calls(q store.Querier, running bool) []checkup.Finding {
	now := time.Now()
	stuckBefore := now.Add(-callStuckAfter)
	if !running {
		stuckBefore = time.Time{}
	}
	calls, err := journal.DoubtfulCalls(q, stuckBefore, mostCallsListed)
	if err != nil {
		return []checkup.Finding{checkup.Unreadable("calls", err)}
	}
	var findings []checkup.Finding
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
		findings = append(findings, checkup.Warning("call:"+c.Run, fmt.Sprintf(detail, c.Tool), remedy))
	}
	if findings == nil {
		findings = append(findings, checkup.Good("calls", "No tool call is stuck, or of unknown outcome."))
	}
	return findings
}
