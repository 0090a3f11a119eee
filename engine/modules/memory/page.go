package memory

import (
	"embed"
	"strconv"

	"countersign/engine/module/page"
	"countersign/store"
	"countersign/store/refusal"
)

//go:embed templates
var templates embed.FS

// Pages implements [page.Pager].
func (Module) Pages() page.Pages {
	return page.Pages{
		Templates: templates,
		Panels:    []page.Panel{{In: page.Agents, Tab: "Memory", Template: "memory", Load: memoryPanel}},
		Forms:     map[string]page.Handler{"/memory": changeMemory},
	}
}

func memoryPanel(v *page.Visit) (_ any, err error) {
	data := struct {
		Agent   string
		Entries []Entry
		Older   string
	}{Agent: v.Agent.ID}
	view := View{Agent: v.Agent.ID, Operator: true}
	if search := v.Query("search"); search != "" {
		data.Entries, err = Search(v.DB, view, search, page.Rows)
		return data, err
	}
	data.Entries, err = newest(v.DB, view, v.Before(), page.Rows+1)
	data.Entries, data.Older = page.Paged(v, data.Entries, func(e Entry) int64 { return e.Number })
	return data, err
}

func changeMemory(v *page.Visit, form *page.Form) (string, error) {
	agent, key, action := form.Field("agent"), form.Field("key"), form.Action()
	return map[string]string{"save": "Saved ", "forget": "Deleted "}[action] + key + ".", form.Write(func(tx *store.Tx) error {
		now, err := Get(tx, agent, key)
		switch {
		case err != nil && !refusal.Is(err):
			return err
		case err == nil && strconv.FormatInt(now.Number, 10) != form.Field("seen"):
			return refusal.Errorf("nothing changed: %s now holds a text that this form did not show; read it, and change it there", now.Key)
		case action == "save":
			return Set(v.Host, tx, v.By, agent, key, form.Field("text"))
		case action == "forget":
			if err := form.MustBeConfirmed(); err != nil {
				return err
			}
			return forgetByPerson(tx, v.By, agent, key)
		}
		return page.ErrUnknownAction
	})
}
