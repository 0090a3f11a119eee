// Package trial keeps what came of trying an agent: checks of its set-up, and then a dry
// run in which no call that would change anything is made. A trial decides nothing.
package trial

import (
	"cmp"
	"embed"
	"fmt"
	"slices"
	"strings"
	"time"

	"countersign/engine/agent"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/text"
	"countersign/taskboard"
)

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

const (
	// BudgetNano is what a trial may spend, unless it is given another budget.
	BudgetNano = 250_000_000
	// DefaultPrompt is for a trial that is given none.
	DefaultPrompt = "Say in two sentences what your job is, and make a start on a typical task."

	// maxSteps includes the probe of the model.
	maxSteps       = 9
	responseTokens = 2048
	runTime        = 5 * time.Minute

	maxCallsReported = 20
	maxAnswerLength  = 1500
)

// What becomes of a call that a dry run does not make.
const (
	WouldWrite journal.CallState = "would have written"
	WouldStage journal.CallState = "would have staged"
	WouldSend  journal.CallState = "would have sent"
)

// IsTrial reports whether a conversation is a trial's, and so whether its runs are dry.
func IsTrial(c journal.Conversation) bool { return strings.HasPrefix(c.Key, taskboard.TrialKeyPrefix) }

// Spec returns the task of a trial.
func Spec(id, prompt string) taskboard.Spec {
	return taskboard.Spec{Title: "Trial of " + id, Text: cmp.Or(strings.TrimSpace(prompt), DefaultPrompt), Assignees: []string{id}, BudgetNano: BudgetNano}
}

// Shortened returns the agent with limits that keep a dry run short.
func Shortened(a agent.Agent) *agent.Agent {
	l := &a.Limits
	l.Steps, l.ResponseTokens, l.RunTime = min(l.Steps+1, maxSteps), min(l.ResponseTokens, responseTokens), min(l.RunTime, runTime)
	return &a
}

// Caps reports whether a setting is one that [Shortened] lowers.
func Caps(setting string) bool {
	return slices.Contains([]string{"limits.steps", "limits.response_tokens", "limits.run_time"}, setting)
}

// Checked returns the results of the checks that begin a trial's run, if those are over.
func Checked(q store.Querier, run journal.Run) ([]health.Result, bool, error) {
	return store.Maybe(q, func(result *[]health.Result) []any { return []any{store.JSON(result)} }, `SELECT checks FROM trials WHERE run = ?`, run.Number)
}

// SaveChecks stores those results, with the digest of the agent's files.
func SaveChecks(tx *store.Tx, run journal.Run, digest string, checks []health.Result) error {
	checks = slices.Clone(checks)
	for i, result := range checks {
		checks[i].Detail, checks[i].Remedy = tx.Scrub(result.Detail), tx.Scrub(result.Remedy)
	}
	return tx.Exec(`INSERT INTO trials (run, agent, digest, checks) VALUES (?, ?, ?, ?)`, run.Number, run.Agent, digest, store.JSON(checks))
}

// Failed reports whether any check has failed.
func Failed(checks []health.Result) bool {
	return slices.ContainsFunc(checks, func(result health.Result) bool { return result.Status == health.Fail })
}

// Finish writes the report of a run that has ended, from its record, and returns it.
func Finish(tx *store.Tx, run journal.Run, answer string) (string, error) {
	checks, checked, err := Checked(tx, run)
	if err != nil {
		return "", err
	}
	lines := []string{fmt.Sprintf("Trial of %s in run %s of task %s: %s.", run.Agent, run.ID, run.Task, run.Receipt())}
	var passed []string
	for _, f := range checks {
		if f.Status == health.OK {
			passed = append(passed, f.Check)
		} else {
			lines = append(lines, fmt.Sprintf("Check %s, %s: %s %s", f.Check, f.Status, text.Line(f.Detail, 400), f.Remedy))
		}
	}
	if passed != nil {
		lines = append(lines, "Checks passed: "+strings.Join(passed, ", ")+".")
	}
	switch {
	case Failed(checks):
		lines = append(lines, "There was no dry run, as a check failed.")
	case !checked:
		lines = append(lines, "It ended before its checks did: "+text.Sentence(run.Cause))
	default:
		dry, err := dryRun(tx, run, answer)
		if err != nil {
			return "", err
		}
		lines = append(lines, dry...)
	}
	for i, line := range lines {
		lines[i] = tx.Scrub(line)
	}
	return strings.Join(lines, "\n"), tx.Exec(`UPDATE trials SET report = ? WHERE run = ?`, store.JSON(lines), run.Number)
}

func dryRun(q store.Querier, run journal.Run, answer string) ([]string, error) {
	calls, err := journal.Calls(q, run)
	lines := []string{"Dry run: it finished, after " + text.Count(len(calls), "tool call") + "."}
	if run.State != journal.Done {
		lines[0] = "Dry run: it did not finish. " + text.Sentence(text.Line(run.Cause, 400))
	}
	for _, c := range calls[:min(len(calls), maxCallsReported)] {
		lines = append(lines, fmt.Sprintf("• %s: %s", c.State, text.Line(cmp.Or(c.Summary, c.Tool), 200)))
	}
	if more := len(calls) - maxCallsReported; more > 0 {
		lines = append(lines, fmt.Sprintf("• %d more, which run %s shows", more, run.ID))
	}
	if answer != "" {
		lines = append(lines, "Its own words: "+text.Line(answer, maxAnswerLength))
	}
	return lines, err
}

// A Trial is the record of a trial that has ended.
type Trial struct {
	Run string `json:"run"`
	// Digest is that of the agent's files at the time.
	Digest string   `json:"-"`
	Report []string `json:"report"`
}

// Latest returns an agent's last trial.
func Latest(q store.Querier, agent string) (Trial, bool, error) {
	return store.Maybe(q, func(t *Trial) []any { return []any{&t.Run, &t.Digest, store.JSON(&t.Report)} },
		`SELECT 'r' || run, digest, report FROM trials WHERE agent = ? AND report != '' ORDER BY run DESC`, agent)
}

// NeedsRun reports whether the run is an agent's last trial, which its activation cites.
func NeedsRun(q store.Querier, id string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM trials mine WHERE run = CAST(substr(?, 2) AS INTEGER)
		AND run = (SELECT max(run) FROM trials WHERE agent = mine.agent AND report != ''))`, id)
}
