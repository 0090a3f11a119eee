package admin

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/budget"
	"countersign/engine/control"
	"countersign/engine/model/router"
	"countersign/engine/runbook"
	"countersign/store"
)

type agentView struct {
	control.AgentStatus
	Agent     *agent.Agent
	Model     string
	Refusal   string
	Rules     []toolRule
	Grants    []approvals.Grant
	SpentNano int64
}

// A toolRule is one tool's rule where a policy sets it.
type toolRule struct {
	Tool string
	Rule approvals.Rule
	From string
}

type runbookView struct {
	Name, Description, Command, Usage string
	Grants                            []approvals.Grant
}

func runbookViews(shelf runbook.Config, grants []approvals.Grant) []runbookView {
	var views []runbookView
	for _, name := range shelf.Names() {
		byHand := slices.DeleteFunc(slices.Clone(grants), func(g approvals.Grant) bool {
			return g.Tool != runbook.ToolName(name) || !approvals.Action{Agent: g.Agent}.IsManual()
		})
		views = append(views, runbookView{name, shelf[name].Description, runbook.Show(shelf[name].Command), shelf[name].Usage(), byHand})
	}
	return views
}

func (v *visit) agents() (any, error) {
	registry := v.Control.Agents()
	status, err := v.Control.Status(v.DB, true)
	grants, grantsErr := approvals.Grants(v.DB)
	spend, spendErr := v.spendToday()
	errs := []error{err, grantsErr, spendErr}
	var views []agentView
	for _, s := range status.Agents {
		view := agentView{AgentStatus: s, Agent: registry.Get(s.ID)}
		if view.Agent == nil {
			continue
		}
		view.Model, view.Refusal, err = router.InForce(v.DB, s.ID)
		view.Rules = rules(registry.Policy, view.Agent.Policy)
		view.Grants = slices.DeleteFunc(slices.Clone(grants), func(g approvals.Grant) bool { return g.Agent != s.ID })
		if i := slices.IndexFunc(spend, func(each budget.Spend) bool { return each.Agent == s.ID }); i >= 0 {
			view.SpentNano = spend[i].Nano
		}
		views, errs = append(views, view), append(errs, err)
	}
	return struct {
		Agents   []agentView
		Runbooks []runbookView
	}{views, runbookViews(registry.Runbooks, grants)}, errors.Join(errs...)
}

func rules(instance, own approvals.Policy) []toolRule {
	var all []toolRule
	for tool, rule := range own {
		all = append(all, toolRule{tool, rule, "agent.toml"})
	}
	for tool, rule := range instance {
		if _, overridden := own[tool]; !overridden {
			all = append(all, toolRule{tool, rule, "countersign.toml"})
		}
	}
	slices.SortFunc(all, func(a, b toolRule) int { return strings.Compare(a.Tool, b.Tool) })
	return all
}

func (p *post) pauseOrResume() (string, error) {
	id := p.field("agent")
	switch who := cmp.Or(id, "all agents"); p.field("action") {
	case "pause":
		return "Paused " + who + ".", p.write(func(tx *store.Tx) error { return p.Control.Pause(tx, p.by.Actor, id) })
	case "resume":
		return "Resumed " + who + ".", p.write(func(tx *store.Tx) error { return p.Control.Resume(tx, p.by.Actor, id) })
	}
	return "", errUnknownAction
}

func (v *visit) agent() (any, error) {
	days, err := strconv.Atoi(v.query("days"))
	if err != nil {
		days = control.RecordDays
	}
	return v.Control.ReportOnAgent(v.DB, v.PathValue("id"), days)
}

func (p *post) changeAgent() (done string, err error) {
	id := p.PathValue("id")
	err = p.write(func(tx *store.Tx) error {
		switch p.field("action") {
		case "trial":
			t, err := p.Control.Trial(tx, p.by.Actor, relay.Address{}, id, p.field("prompt"), 0)
			if done = "The report will be this task's result."; err == nil {
				p.next = "/tasks/" + t.ID
			}
			return err
		case "activate":
			proposal, err := p.Control.ProposeActivation(tx, p.by.Actor, relay.Address{}, id)
			if done = "Its activation waits for a decision."; err == nil {
				p.next = "/proposals/" + proposal.ID
			}
			return err
		case "restore":
			number, _ := strconv.Atoi(p.field("version")) // no version has the number 0
			file, err := p.Control.RestoreVersion(tx, p.by.Actor, id, number)
			done = "Restored " + file + "."
			return err
		}
		return errUnknownAction
	})
	return done, err
}

func (p *post) revoke() (string, error) {
	return "Revoked " + p.PathValue("id") + ".", p.write(func(tx *store.Tx) error {
		_, err := p.Control.Revoke(tx, p.by.Actor, p.PathValue("id"))
		return err
	})
}
