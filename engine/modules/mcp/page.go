package mcp

import (
	"embed"

	"countersign/engine/module/page"
)

//go:embed templates
var templates embed.FS

// Pages implements [page.Pager].
func (Module) Pages() page.Pages {
	return page.Pages{
		Templates: templates,
		Panels:    []page.Panel{{In: page.System, Template: "servers", Load: serversPanel}},
	}
}

type serverView struct {
	State
	ReadOnly []string
}

func serversPanel(v *page.Visit) (any, error) {
	states, err := liveStates(v.DB)
	var all []serverView
	for _, state := range states {
		view := serverView{State: state}
		if s := configOf(v.Settings().Tables)[state.Name]; s != nil {
			view.ReadOnly = s.ReadOnly
		}
		all = append(all, view)
	}
	return all, err
}
