package control

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/internal/agentadmin"
	"countersign/engine/internal/stats"
	"countersign/engine/internal/trial"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/taskboard"
)

// A Hire is an agent that is to be made.
type Hire = agentadmin.NewAgent

// RecordDays is the period that an agent's report covers unless another is asked for.
const RecordDays = stats.DefaultDays

// Profiles returns the names of the starter profiles.
func Profiles() []string { return agentadmin.Profiles() }

// AddAgent makes a draft, and returns its id.
func (c *Control) AddAgent(tx *store.Tx, by Actor, h Hire) (string, error) {
	if err := by.mustBeApprover("add an agent"); err != nil {
		return "", err
	}
	h.Identity, h.Description = tx.Scrub(h.Identity), tx.Scrub(h.Description)
	a, err := agentadmin.Draft(c.Agents(), h)
	if err != nil {
		return "", err
	}
	return a.ID, agentadmin.Creating(a, h.Profile).Make(tx, by.Stamp)
}

// Trial makes the task that tries an agent. Its report goes to the address, if there is one.
// A budget of 0 means the usual one.
func (c *Control) Trial(tx *store.Tx, by Actor, at relay.Address, id, prompt string, budgetNano int64) (taskboard.Task, error) {
	a, err := c.Agents().Named(id)
	if err == nil {
		err = a.CheckTrial(by.IsApprover())
	}
	if err != nil {
		return taskboard.Task{}, err
	}
	s := trial.Spec(a.ID, prompt)
	s.ReportTo, s.BudgetNano = at, cmp.Or(budgetNano, s.BudgetNano)
	return c.flow.Delegate(tx, by.Stamp, taskboard.Task{Spec: s, Origin: taskboard.Origin{Requester: by.Person.Name, Trial: true}}, "")
}

// ProposeActivation puts a draft's activation to the approvers, just as an agent would. The
// outcome goes to the address, or without one to the operators.
func (c *Control) ProposeActivation(tx *store.Tx, by Actor, at relay.Address, id string) (approvals.Proposal, error) {
	registry := c.Agents()
	a, plan, err := agentadmin.Activation(tx, registry, id, tx.Scrub)
	if err != nil {
		return approvals.Proposal{}, err
	}
	args, err := json.Marshal(map[string]string{"id": a.ID})
	if err != nil {
		return approvals.Proposal{}, err
	}
	call := approvals.Action{Agent: approvals.ManualAgent(by.Person.Name), Tool: agentadmin.ActivateTool, Args: args, Precondition: plan.Precondition}
	ruling, err := evaluateManual(tx, registry, approvals.Query{Agent: call.Agent, Tool: call.Tool, AlwaysApprove: "an activation always needs a person"})
	if err != nil {
		return approvals.Proposal{}, err
	}
	draft := approvals.Request{Action: call, Summary: plan.Summary, Notes: plan.Notes, Diff: plan.Diff, Requester: by.Person.Name}
	p, _, err := c.flow.StageManual(tx, by.Stamp, at, draft, ruling)
	return p, err
}

// RestoreVersion gives one of an agent's files an earlier text, and keeps the present one as a version.
func (c *Control) RestoreVersion(tx *store.Tx, by Actor, id string, number int) (file string, err error) {
	if err := by.mustBeApprover("restore a version"); err != nil {
		return "", err
	}
	a, err := c.Agents().Named(id)
	if err != nil {
		return "", err
	}
	versions, err := agentadmin.Versions(a)
	i := slices.IndexFunc(versions, func(v agentadmin.Version) bool { return v.Number == number })
	if err != nil || i < 0 {
		return "", cmp.Or(err, refusal.Errorf("%s has no version %d; `countersign agent show %[1]s` lists them", a.ID, number))
	}
	e, err := agentadmin.Restoring(c.Agents(), a.ID, versions[i])
	if err != nil {
		return "", err
	}
	change, _, err := e.Change()
	if err != nil {
		return "", err
	}
	return e.File, change.Make(tx, by.Stamp)
}

// An AgentReport is an agent's set-up and its record.
type AgentReport struct {
	ID          string        `json:"id"`
	State       string        `json:"state"`
	Description string        `json:"description"`
	Tools       []string      `json:"tools"`
	Record      stats.Figures `json:"record"`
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

// ReportOnAgent returns an agent's report, with the record of its last days.
func (c *Control) ReportOnAgent(db *store.DB, id string, days int) (AgentReport, error) {
	a, err := c.Agents().Named(id)
	if err != nil {
		return AgentReport{}, err
	}
	r := AgentReport{ID: a.ID, Description: a.Description, Tools: append([]string{}, a.Tools...), Files: map[string]string{}, Versions: []agentadmin.Version{}}
	if r.Record, err = stats.Of(db, a.ID, days, time.Now()); err != nil {
		return r, err
	}
	files, filesErr := agent.ReadFiles(a.Dir)
	for name, file := range files {
		r.Files[name] = db.Secrets.Scrub(file.Text)
	}
	versions, versionsErr := agentadmin.Versions(a)
	for _, v := range versions {
		v.Text = db.Secrets.Scrub(v.Text)
		r.Versions = append(r.Versions, v)
	}
	last, tried, trialErr := trial.Latest(db, a.ID)
	if tried {
		r.Trial = &TrialReport{Trial: last, Outdated: last.Digest != files.Digest()}
	}
	r.State, err = workflow.StateOf(db, a)
	return r, errors.Join(filesErr, versionsErr, trialErr, err)
}
