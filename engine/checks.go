package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"countersign/approvals/guard"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/checkup"
	"countersign/store/words"
	"countersign/taskboard"
	"countersign/taskboard/taskfile"
)

const (
	// callStuckAfter is longer than any one tool call.
	callStuckAfter = 15 * time.Minute
	// Nothing settles an unknown outcome, so it is reported for a while only.
	unknownCallFor  = 7 * 24 * time.Hour
	mostCallsListed = 20
)

// PauseChecks reports what holds work back: pauses, quarantines and the budget.
func PauseChecks(q store.Querier) []checkup.Finding {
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
	case slices.Contains(pauses, ""):
		return []checkup.Finding{checkup.Warning(check, "All agents are paused.", remedy)}
	case len(pauses) > 0:
		return []checkup.Finding{checkup.Warning(check, "Paused: "+strings.Join(pauses, ", ")+".", remedy)}
	}
	return []checkup.Finding{checkup.Good(check, "No agent is paused.")}
}

// CallChecks reports the calls that needed no approval and are stuck, or of unknown outcome.
func CallChecks(q store.Querier, running bool) []checkup.Finding {
	type call struct {
		run, tool string
		state     journal.CallState
	}
	now := time.Now()
	calls, err := store.All(q, func(c *call) []any { return []any{&c.run, &c.tool, &c.state} }, `
		SELECT 'r' || number, tool, calls.state FROM calls JOIN runs ON number = calls.run WHERE proposal = '' AND (
			calls.state = 'unknown' AND max(started_at, ended_at) > ?1 OR
			calls.state = 'running' AND runs.state = 'running' AND (NOT ?2 OR
				(SELECT coalesce(max(created_at), 0) FROM messages WHERE conversation = runs.conversation AND run = number) < ?3))
		ORDER BY calls.state, number DESC LIMIT ?4`, now.Add(-unknownCallFor), running, now.Add(-callStuckAfter), mostCallsListed)
	if err != nil {
		return []checkup.Finding{checkup.Unreadable("calls", err)}
	}
	var findings []checkup.Finding
	for _, c := range calls {
		detail, remedy := "Whether its call of %s took effect is unknown.", "See `countersign runs show "+c.run+"`, and look at the call's target."
		switch {
		case c.state == journal.CallUnknown:
		case running:
			detail, remedy = "Its call of %s has been running for longer than any call should.", "Restart the service, which marks it unknown. "+remedy
		default:
			detail = "Its call of %s was running when the service ended. The next start marks it unknown."
		}
		findings = append(findings, checkup.Warning("call:"+c.run, fmt.Sprintf(detail, c.tool), remedy))
	}
	if findings == nil {
		findings = append(findings, checkup.Good("calls", "No tool call is stuck, or of unknown outcome."))
	}
	return findings
}

// TaskFileChecks reads every task file. seen is what a running service has made of them,
// which adds the mistakes that only show on the board, such as an unknown blocker.
func TaskFileChecks(dir string, c taskfile.Context, seen []taskboard.FileState) []checkup.Finding {
	files, err := taskfile.ReadDir(dir, c)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return []checkup.Finding{checkup.Failure("tasks", err.Error(), "Make "+dir+" a folder that this user can read.")}
	}
	var findings []checkup.Finding
	for _, file := range files {
		check, remedy := "task:"+file.ID, "Correct "+file.Path+"; `countersign task next FILE` tests it."
		i := slices.IndexFunc(seen, func(s taskboard.FileState) bool { return s.ID == file.ID && s.Problem != "" })
		switch {
		case file.Err != nil:
			findings = append(findings, checkup.Failure(check, file.Err.Error(), remedy))
		case i >= 0:
			findings = append(findings, checkup.Failure(check, "The service refused it: "+seen[i].Problem, remedy))
		default:
			findings = append(findings, checkup.Good(check, "%s is valid.", file.Path))
		}
	}
	return findings
}
