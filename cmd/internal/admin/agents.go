package admin

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/engine/agent"
	"countersign/engine/budget"
	"countersign/engine/control"
	"countersign/engine/jobs"
	"countersign/engine/model/router"
	"countersign/engine/module/page"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
)

type agentsPage struct {
	Agents []agentRow
	Chart  chart
}

type agentRow struct {
	control.AgentStatus
	SpentNano int64
}

func (v *visit) agents() (any, error) {
	rows, err := v.agentRows()
	if err != nil {
		return nil, err
	}
	spend, err := v.spendChart()
	return agentsPage{rows, spend}, err
}

func (v *visit) agentRows() (rows []agentRow, err error) {
	status, err := v.Control.Status(v.DB, true)
	if err != nil {
		return nil, err
	}
	spend, err := v.server.spendToday()
	for _, s := range status.Agents {
		row := agentRow{AgentStatus: s}
		if i := slices.IndexFunc(spend, func(each budget.Spend) bool { return each.Agent == s.ID }); i >= 0 {
			row.SpentNano = spend[i].Nano
		}
		rows = append(rows, row)
	}
	return rows, err
}

// agentHead loads what stands above the tabs of an agent's page.
func (v *visit) agentHead() (any, error) {
	a, err := v.Agents().Named(v.PathValue("agent"))
	if err != nil {
		return nil, err
	}
	v.Agent = a
	rows, err := v.agentRows()
	if i := slices.IndexFunc(rows, func(row agentRow) bool { return row.ID == a.ID }); i >= 0 {
		return rows[i], err
	}
	return nil, cmp.Or(err, refusal.Errorf("the agent %s has just been removed", a.ID))
}

type agentOverview struct {
	*agent.Agent
	Models     []router.Option
	Rules      []toolRule
	Grants     []approvals.Grant
	Findings   []guard.Finding
	Quarantine *guard.Quarantine
	// Rate covers the last Days days, with today. Unless Indexed, it lacks some jobs.
	Rate    jobs.CardRate
	Days    int
	Indexed bool
}

// A toolRule is a tool's rule, with the file that sets it.
type toolRule struct {
	Tool string
	Rule approvals.Rule
	From string
}

const (
	// findingsShown is how many of an agent's findings its page has. The system's guard lists more.
	findingsShown = 3
	rateDays      = 7
)

func (v *visit) agentOverview() (any, error) {
	a, settings := v.Agent, v.Settings()
	data := agentOverview{Agent: a, Rules: rules(settings.Policy, a.Policy), Days: rateDays, Indexed: v.indexJobs()}
	firstDay := text.WallClock(time.Now().In(settings.Zone)).AddDate(0, 0, 1-data.Days)
	var errs [4]error
	data.Models, errs[0] = router.Options(v.DB, a.ID, settings.Lineup(a))
	data.Grants, errs[1] = approvals.Grants(v.DB)
	data.Findings, errs[2] = guard.FindingsOf(v.DB, a.ID, findingsShown)
	data.Rate, errs[3] = jobs.CardRateOf(v.DB, a.ID, budget.DayOf(firstDay, time.UTC))
	data.Grants = slices.DeleteFunc(data.Grants, func(g approvals.Grant) bool { return g.Agent != a.ID })
	quarantines, err := guard.Quarantines(v.DB)
	if i := slices.IndexFunc(quarantines, func(q guard.Quarantine) bool { return q.Agent == a.ID }); i >= 0 {
		data.Quarantine = &quarantines[i]
	}
	return data, errors.Join(append(errs[:], err)...)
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
	id := p.Field("agent")
	switch who := cmp.Or(id, "all agents"); p.Action() {
	case "pause":
		return "Paused " + who + ".", p.Write(func(tx *store.Tx) error { return p.Control.Pause(tx, p.By, id) })
	case "resume":
		return "Resumed " + who + ".", p.Write(func(tx *store.Tx) error { return p.Control.Resume(tx, p.By, id) })
	}
	return "", page.ErrUnknownAction
}

func (p *post) revoke() (string, error) {
	return "Revoked " + p.PathValue("id") + ".", p.Write(func(tx *store.Tx) error {
		_, err := p.Control.Revoke(tx, p.By, p.PathValue("id"))
		return err
	})
}
