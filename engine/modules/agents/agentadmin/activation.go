package agentadmin

import (
	"cmp"
	"errors"
	"strings"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/instance"
	"countersign/engine/internal/diff"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/trial"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/refusal"
)

// ActivateTool is the tool whose approved call activates a draft, whoever asked for that.
const ActivateTool = "agent_activate"

// Activation describes a draft's activation to whoever decides: all its files, what it may do
// beyond an agent with an empty agent.toml, and the report of its last trial.
func Activation(q store.Querier, settings *instance.Settings, id string, scrub func(string) string) (*agent.Agent, tool.Plan, error) {
	a, err := settings.Reread(id)
	if err == nil && !a.Draft {
		err = refusal.Errorf("%s is active already", a.ID)
	}
	if err != nil {
		return nil, tool.Plan{}, err
	}
	plan := tool.Plan{Summary: "Activate the agent " + a.ID}
	for _, name := range agent.FileNames() {
		plan.Diff += diff.Masked(scrub, name, name, "", a.Files[name].Text)
	}
	last, tried, err := trial.Latest(q, a.ID)
	// With the trial in it, asking again after a further one gets a card that has the new report.
	plan.Precondition = Pin(a, a.Files.Digest()+" "+last.Run)
	switch {
	case !tried:
		plan.Notes = []string{approvals.Warning + "It has had no trial."}
	case last.Digest != a.Files.Digest():
		plan.Notes = []string{approvals.Warning + "It has changed since its trial, so the report below is about an earlier version."}
	}
	source, sourceErr := taint.Draft(a.ID).Source(q)
	if source != "" {
		plan.Notes = append(plan.Notes, approvals.Warning+"Its files were written after reading foreign text from "+source+".")
	}
	plain, plainErr := agent.Parse(a.Dir, agent.Files{}, settings.Context)
	if err := errors.Join(err, sourceErr, plainErr); err != nil {
		return nil, plan, err
	}
	plan.Notes = append(plan.Notes, Widenings(settings, plain, a)...)
	plan.Notes = append(plan.Notes, "Its toolsets: "+cmp.Or(strings.Join(a.Tools, ", "), "none")+".")
	plan.Notes = append(plan.Notes, last.Report...)
	return a, plan, nil
}
