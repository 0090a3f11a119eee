package agents

import (
	"embed"
	"strconv"
	"time"

	"countersign/channel/relay"
	"countersign/engine/module/page"
	"countersign/engine/modules/agents/stats"
	"countersign/store"
)

//go:embed templates
var templates embed.FS

// Pages implements [page.Pager].
func (Module) Pages() page.Pages {
	return page.Pages{
		Templates: templates,
		Panels: []page.Panel{
			{In: page.Agents, First: true, Template: "draft", Load: draftPanel},
			{In: page.Agents, Template: "record", Load: recordPanel},
			{In: page.Agents, Tab: "Files", Template: "files", Load: filesPanel},
		},
		Forms: map[string]page.Handler{"/agents/{id}": changeAgent},
	}
}

// draftPanel returns the id of an agent that is a draft, and otherwise "".
func draftPanel(v *page.Visit) (any, error) {
	if !v.Agent.Draft {
		return "", nil
	}
	return v.Agent.ID, nil
}

func recordPanel(v *page.Visit) (_ any, err error) {
	var r Report
	if r.Record, err = stats.Of(v.Host, v.Agent.ID, stats.DefaultDays, time.Now()); err != nil {
		return nil, err
	}
	r.Advice, err = AdviceFor(v.Host, v.Agent.ID, stats.DefaultDays)
	return r, err
}

// filesPanel shows no record, so it asks for the shortest.
func filesPanel(v *page.Visit) (any, error) { return ReportOn(v.Host, v.Agent.ID, 1) }

func changeAgent(v *page.Visit, form *page.Form) (done string, err error) {
	id := v.PathValue("id")
	err = form.Write(func(tx *store.Tx) error {
		switch form.Action() {
		case "trial":
			t, err := Trial(v.Host, tx, v.By, relay.Address{}, id, form.Field("prompt"), 0)
			if done = "The report will be this task's result."; err == nil {
				form.Next = "/tasks/" + t.ID
			}
			return err
		case "activate":
			proposal, err := proposeActivation(v.Host, tx, v.By, relay.Address{}, id)
			if done = "Proposed its activation."; err == nil {
				form.Next = "/proposals/" + proposal.ID
			}
			return err
		case "restore":
			number, _ := strconv.Atoi(form.Field("version")) // no version has the number 0
			file, err := RestoreVersion(v.Host, tx, v.By, id, number)
			done = "Restored " + file + "."
			return err
		}
		return page.ErrUnknownAction
	})
	return done, err
}
