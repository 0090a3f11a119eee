package shell

import (
	"embed"

	"countersign/engine/module/page"
	"countersign/store"
	"countersign/store/refusal"
)

//go:embed templates
var templates embed.FS

// Pages implements [page.Pager].
func (Module) Pages() page.Pages {
	return page.Pages{
		Templates: templates, Tab: "Scripts",
		Views: []page.View{{Path: "/scripts", Template: "scripts", Title: "Scripts", Load: scriptsPage}},
		Forms: map[string]page.Handler{"/scripts": changeScript},
	}
}

func scriptsPage(v *page.Visit) (_ any, err error) {
	var data struct {
		Scripts []Script
		Older   string
	}
	data.Scripts, err = newestScripts(v.DB, v.Query("agent"), v.Before(), page.Rows+1)
	data.Scripts, data.Older = page.Paged(v, data.Scripts, func(s Script) int64 { return s.Number })
	return data, err
}

func changeScript(v *page.Visit, form *page.Form) (string, error) {
	agent, name := form.Field("agent"), form.Field("name")
	if form.Field("action") != "remove" {
		return "", page.ErrUnknownAction
	}
	return "Removed " + name + ".", form.Write(func(tx *store.Tx) error {
		now, err := getScript(tx, agent, name)
		if err != nil {
			return err
		}
		if now.Hash != form.Field("seen") {
			return refusal.Errorf("nothing changed: %s now has a version that this page did not show; read it, and remove it there", now.Name)
		}
		return removeScript(tx, v.By, agent, name)
	})
}
