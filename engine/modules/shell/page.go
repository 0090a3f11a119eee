package shell

import (
	"embed"
	"slices"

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
		Panels:    []page.Panel{{In: page.Agents, Tab: "Scripts", Template: "scripts", Load: scriptsPanel, Wanted: hasScripts}},
		Forms:     map[string]page.Handler{"/scripts": removeScriptForm},
	}
}

// hasScripts reports whether the agent can propose scripts, or has some from when it could.
func hasScripts(v *page.Visit) (bool, error) {
	some, err := newestScripts(v.DB, v.Agent.ID, 0, 1)
	return len(some) > 0 || slices.Contains(v.Agent.Tools, toolsetName), err
}

func scriptsPanel(v *page.Visit) (_ any, err error) {
	var data struct {
		Scripts []Script
		Older   string
	}
	data.Scripts, err = newestScripts(v.DB, v.Agent.ID, v.Before(), page.Rows+1)
	data.Scripts, data.Older = page.Paged(v, data.Scripts, func(s Script) int64 { return s.Number })
	return data, err
}

func removeScriptForm(v *page.Visit, form *page.Form) (string, error) {
	agent, name := form.Field("agent"), form.Field("name")
	if err := form.MustBeConfirmed(); err != nil {
		return "", err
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
