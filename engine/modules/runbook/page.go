package runbook

import (
	"embed"
	"slices"

	"countersign/approvals"
	"countersign/engine/module/page"
)

//go:embed templates
var templates embed.FS

// Pages implements [page.Pager].
func (Module) Pages() page.Pages {
	return page.Pages{
		Templates: templates,
		Panels: []page.Panel{
			{In: page.System, Template: "runbooks", Load: runbooksPanel},
			{In: page.Now, Template: "running", Load: runningPanel},
		},
		Forms: map[string]page.Handler{"/runbooks/kill": killForm},
	}
}

type runbookView struct {
	Name, Description, Command, Usage string
	Grants                            []approvals.Grant
	ReadOnly, HasSteps                bool
}

func runbooksPanel(v *page.Visit) (any, error) {
	config := configOf(v.Settings().Tables)
	grants, err := approvals.Grants(v.DB)
	var all []runbookView
	for _, name := range config.names() {
		manual := slices.DeleteFunc(slices.Clone(grants), func(g approvals.Grant) bool {
			return g.Tool != toolName(name) || approvals.Action{Agent: g.Agent}.Kind() != approvals.ManualCall
		})
		all = append(all, runbookView{name, config[name].Description, config[name].overview(), config[name].Usage(), manual, config[name].ReadOnly, config[name].hasSteps()})
	}
	return all, err
}
