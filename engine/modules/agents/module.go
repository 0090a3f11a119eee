// Package agents lets people and agents create, try, edit, activate and inspect agents.
//
// An agent can make a draft, which does no work. Every other change to what defines an
// agent is a proposal, and no policy or grant makes it automatic.
//
// This package is not part of the promised API and may change.
package agents

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/commands"
	"countersign/engine/control"
	"countersign/engine/instance"
	"countersign/engine/internal/trial"
	"countersign/engine/internal/workflow"
	"countersign/engine/module"
	"countersign/engine/module/cmdline"
	"countersign/engine/module/page"
	"countersign/engine/modules/agents/agentadmin"
	"countersign/engine/modules/agents/stats"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/taskboard"
)

const (
	managerSet   = "agents"
	inspectorSet = "inspector"
)

// Module is the feature "agents".
type Module struct{}

var _ interface {
	module.ToolProvider
	commands.Chatter
	cmdline.Commander
	page.Pager
} = Module{}

// Name implements [module.Module].
func (Module) Name() string { return "agents" }

// Toolsets implements [module.ToolProvider].
func (Module) Toolsets(h *module.Host, _ instance.Tables) []module.Toolset {
	return []module.Toolset{
		{Set: manager(h), Includes: []string{inspectorSet}, Manual: func(_, tool string) bool { return tool == agentadmin.ActivateTool }},
		{Set: inspector(h)},
	}
}

// Add makes a draft, and returns its id.
func Add(h *module.Host, tx *store.Tx, by control.Actor, n agentadmin.NewAgent) (string, error) {
	if err := by.MustBeApprover("add an agent"); err != nil {
		return "", err
	}
	n.Identity, n.Description = tx.Scrub(n.Identity), tx.Scrub(n.Description)
	a, err := agentadmin.Draft(h.Agents(), n)
	if err != nil {
		return "", err
	}
	return a.ID, agentadmin.Creating(a, n.Profile).Make(tx, by.Audit)
}

// Trial makes the task that tries an agent. Its report goes to the address, if there is one.
// A budget of 0 means the usual one.
func Trial(h *module.Host, tx *store.Tx, by control.Actor, at relay.Address, id, prompt string, budgetNano int64) (taskboard.Task, error) {
	a, err := h.Agents().Named(id)
	if err == nil {
		err = a.CheckTrial(by.IsApprover())
	}
	if err != nil {
		return taskboard.Task{}, err
	}
	s := trial.Spec(a.ID, prompt)
	s.ReportTo, s.BudgetNano = at, cmp.Or(budgetNano, s.BudgetNano)
	submitted, err := h.Control.Submit(tx, by, control.Work{Task: s, Trial: true})
	return submitted.Task, err
}

// proposeActivation puts a draft's activation to the approvers, just as an agent would. The
// outcome goes to the address, or without one to the operators. A second proposal is refused, unless the
// draft has changed or had a trial since the first, which it then replaces.
func proposeActivation(h *module.Host, tx *store.Tx, by control.Actor, at relay.Address, id string) (approvals.Proposal, error) {
	a, plan, err := agentadmin.Activation(tx, h.Settings(), id, tx.Scrub)
	if err != nil {
		return approvals.Proposal{}, err
	}
	open, err := agentadmin.OpenActivations(tx, a)
	if err = cmp.Or(err, agentadmin.RefuseSecond(open, a, plan.Precondition)); err != nil {
		return approvals.Proposal{}, err
	}
	for _, outdated := range open {
		if err := h.Workflow.Supersede(tx, by.Audit, outdated.ID, a.ID+" has changed or had a trial since, and a new card replaces this one"); err != nil {
			return approvals.Proposal{}, err
		}
	}
	args, err := json.Marshal(map[string]string{"id": a.ID})
	if err != nil {
		return approvals.Proposal{}, err
	}
	plan.AlwaysApprove = "an activation always needs a person"
	p, _, err := h.Control.StageManual(tx, by, at, agentadmin.ActivateTool, args, plan)
	return p, err
}

// RestoreVersion gives one of an agent's files an earlier text, and keeps the present one as a version.
func RestoreVersion(h *module.Host, tx *store.Tx, by control.Actor, id string, number int) (file string, err error) {
	if err := by.MustBeApprover("restore a version"); err != nil {
		return "", err
	}
	a, err := h.Agents().Named(id)
	if err != nil {
		return "", err
	}
	versions, err := agentadmin.Versions(a)
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(versions, func(v agentadmin.Version) bool { return v.Number == number })
	if i < 0 {
		return "", refusal.Errorf("%s has no version %d; `countersign agent show %[1]s` lists them", a.ID, number)
	}
	e, err := agentadmin.Restoring(h.Agents(), a.ID, versions[i])
	if err != nil {
		return "", err
	}
	change, _, err := e.Change()
	if err != nil {
		return "", err
	}
	return e.File, change.Make(tx, by.Audit)
}

// A Report is an agent's set-up and its record.
type Report struct {
	ID          string        `json:"id"`
	State       string        `json:"state"`
	Description string        `json:"description"`
	Tools       []string      `json:"tools"`
	Record      stats.Figures `json:"record"`
	// Advice is about the same days as the record.
	Advice []Advice `json:"advice"`
	// Files are the texts that define it, by name.
	Files    map[string]string    `json:"files"`
	Versions []agentadmin.Version `json:"versions"`
	Trial    *TrialReport         `json:"last_trial,omitempty"`
}

// A TrialReport is what came of a trial.
type TrialReport struct {
	trial.Trial
	// Outdated means that the agent has changed since.
	Outdated bool `json:"outdated"`
}

// ReportOn returns an agent's report, with the record of its last days.
func ReportOn(h *module.Host, id string, days int) (Report, error) {
	a, err := h.Agents().Named(id)
	if err != nil {
		return Report{}, err
	}
	r := Report{ID: a.ID, Description: a.Description, Tools: append([]string{}, a.Tools...), Files: map[string]string{}, Versions: []agentadmin.Version{}}
	if r.Record, err = stats.Of(h, a.ID, days, time.Now()); err != nil {
		return r, err
	}
	if r.Advice, err = AdviceFor(h, a.ID, days); err != nil {
		return r, err
	}
	files, filesErr := agent.ReadFiles(a.Dir)
	for name, file := range files {
		r.Files[name] = h.DB.Secrets.Scrub(file.Text)
	}
	versions, versionsErr := agentadmin.Versions(a)
	for _, v := range versions {
		v.Text = h.DB.Secrets.Scrub(v.Text)
		r.Versions = append(r.Versions, v)
	}
	last, tried, trialErr := trial.Latest(h.DB, a.ID)
	if tried {
		r.Trial = &TrialReport{Trial: last, Outdated: last.Digest != files.Digest()}
	}
	r.State, err = workflow.StateOf(h.DB, a)
	return r, errors.Join(filesErr, versionsErr, trialErr, err)
}
