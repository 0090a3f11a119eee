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
		Templates: templates, Tab: "Skills",
		Views: []page.View{{Path: "/skills", Template: "skills", Title: "Skills", Load: skillsPage}},
		Forms: map[string]page.Handler{"/skills": removeSkill},
	}
}

func skillsPage(v *page.Visit) (any, error) { return List(v.Host, v.DB, v.Query("agent")) }

func removeSkill(v *page.Visit, form *page.Form) (string, error) {
	id := form.Field("skill")
	return "Removed " + id + ".", form.Write(func(tx *store.Tx) error { return Remove(v.Host, tx, v.By, id) })
}
