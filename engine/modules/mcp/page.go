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
		Panels:    []page.Panel{{On: "now", Template: "servers", Load: func(v *page.Visit) (any, error) { return liveStates(v.DB) }}},
	}
}
