package agents

import (
	"embed"
	"strconv"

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
		Views:     []page.View{{Path: "/agents/{id}", Template: "agent", Title: "Agent", Load: agentPage}},
		Forms:     map[string]page.Handler{"/agents/{id}": changeAgent},
	}
}

func agentPage(v *page.Visit) (any, error) {
	days, err := strconv.Atoi(v.Query("days"))
	if err != nil {
		days = stats.DefaultDays
	}
	return ReportOn(v.Host, v.PathValue("id"), days)
}

func changeAgent(v *page.Visit, form *page.Form) (done string, err error) {
	id := v.PathValue("id")
	err = form.Write(func(tx *store.Tx) error {
		switch form.Field("action") {
		case "trial":
			t, err := Trial(v.Host, tx, v.By, relay.Address{}, id, form.Field("prompt"), 0)
			if done = "The report will be this task's result."; err == nil {
				form.Next = "/tasks/" + t.ID
			}
			return err
		case "activate":
			proposal, err := proposeActivation(v.Host, tx, v.By, relay.Address{}, id)
			if done = "Its activation waits for a decision."; err == nil {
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
