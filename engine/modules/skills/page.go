package skills

import (
	"embed"

	"countersign/engine/module/page"
	"countersign/store"
)

//go:embed templates
var templates embed.FS

// Pages implements [page.Pager].
func (Module) Pages() page.Pages {
	return page.Pages{
		Templates: templates,
		Panels:    []page.Panel{{In: page.Agents, Tab: "Skills", Template: "skills", Load: skillsPanel}},
		Forms:     map[string]page.Handler{"/skills": removeSkill},
	}
}

func skillsPanel(v *page.Visit) (any, error) { return List(v.Host, v.DB, v.Agent.ID) }

func removeSkill(v *page.Visit, form *page.Form) (string, error) {
	if err := form.MustBeConfirmed(); err != nil {
		return "", err
	}
	id := form.Field("skill")
	return "Removed " + id + ".", form.Write(func(tx *store.Tx) error { return Remove(v.Host, tx, v.By, id) })
}
