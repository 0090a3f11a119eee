package control

import (
	"regexp"
	"strings"
	"time"

	"countersign/engine/agent"
	"countersign/engine/internal/undo"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
)

// AgentChecks reports drafts, workspaces that cannot be used, a trash that is nearly full, and security agents that never run.
func AgentChecks(registry *agent.Registry) (findings []health.Result) {
	first, unsafe := registry.SecurityAgent(), agent.WorkspaceChecker()
	for _, a := range registry.Agents {
		if f := agent.WorkspaceHealth("workspace:"+a.ID, a, unsafe(a)); f.Status != health.OK {
			findings = append(findings, f)
		}
		findings = append(findings, undo.Checks(a)...)
		switch {
		case a.Draft:
			findings = append(findings, health.Warning("draft:"+a.ID, "It is a draft, and does no work.",
				"Try it with `countersign agent trial "+a.ID+"`, and then `countersign agent activate "+a.ID+"`."))
		case a.IsSecurity() && a != first:
			findings = append(findings, health.Warning("security:"+a.ID, "It never runs, as "+first.ID+" is the security agent.", "Remove one of the two."))
		}
	}
	return findings
}

// modelFailed starts the cause of a run that its model let down.
const modelFailed = "the model failed"

// refusedStatus matches the answers that waiting does not mend, as [model.Error] words them.
var refusedStatus = regexp.MustCompile(`\(status (400|40[1-5]|410|422)\)`)

// LastRunChecks reports each agent whose model failed it the last time. A server may list a model and
// still refuse every request for it, which no free request shows.
func LastRunChecks(q store.Querier, agents []*agent.Agent) []health.Result {
	var findings []health.Result
	for _, a := range agents {
		check := "model:last-run:" + a.ID
		run, cause, err := lastModelFailure(q, a.ID)
		switch {
		case err != nil:
			findings = append(findings, health.Unreadable(check, err))
		case cause != "":
			f := health.Warning(check, "In its last run, "+run+", "+cause,
				"Mend the cause, and try the model with `countersign doctor --probe`. This row goes with the agent's next answer.")
			if refusedStatus.MatchString(cause) {
				f.Status = health.Fail
			}
			findings = append(findings, f)
		}
	}
	return findings
}

// lastModelFailure returns no cause if the model has answered or been replaced since.
func lastModelFailure(q store.Querier, id string) (run, cause string, err error) {
	var ended time.Time
	_, _, err = store.Maybe(q, func(*struct{}) []any { return []any{&run, &cause, &ended} },
		`SELECT 'r' || number, cause, ended_at FROM runs WHERE agent = ? AND ended_at > 0 AND (steps > 0 OR instr(cause, ?) = 1)
		ORDER BY started_at DESC LIMIT 1`, id, modelFailed)
	if err != nil || !strings.HasPrefix(cause, modelFailed) {
		return "", "", err
	}
	changes, _, err := audit.Search(q, audit.Filter{Action: "model.changed", Subject: id}, 1)
	if err != nil || len(changes) > 0 && changes[0].At.After(ended) {
		return "", "", err
	}
	return run, cause, nil
}
