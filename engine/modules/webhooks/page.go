package webhooks

import (
	"embed"

	"countersign/engine/module/page"
)

//go:embed templates
var templates embed.FS

// Pages implements [page.Pager].
func (Module) Pages() page.Pages {
	load := func(v *page.Visit) (any, error) { return statesOf(v.DB, v.Settings(), true) }
	return page.Pages{Templates: templates, Panels: []page.Panel{{In: page.System, Template: "webhooks", Load: load}}}
}
