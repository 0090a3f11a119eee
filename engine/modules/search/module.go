// Package search gives agents the tool web_search, which asks the operator's search provider.
//
// A search ends in bounded time and reads a bounded body. The query and the key go to the configured
// address only, as no redirect is followed. Its worst cost is reserved before it is made, and what it
// cost is booked to the run and audited after. What a provider says comes back only in hits, never in
// an error, and hits are foreign text whatever trusted_hosts says of the provider.
//
// This package is not part of the promised API and may change.
package search

import (
	"countersign/engine/instance"
	"countersign/engine/internal/toolbox"
	"countersign/engine/module"
	"countersign/engine/tool"
)

const toolName = "web_search"

// Module is the feature "search".
type Module struct{}

var _ interface {
	module.Configurable
	module.Prober
	module.ToolProvider
} = Module{}

// Name implements [module.Module].
func (Module) Name() string { return "search" }

// NewConfig implements [module.Configurable].
func (Module) NewConfig() (string, any) { return "search", &Config{} }

// CheckConfig implements [module.Configurable].
func (Module) CheckConfig(c module.ConfigContext) error {
	return c.File.Blame("search", instance.Table[Config](c.Tables).validate(c.Model))
}

// Toolsets implements [module.ToolProvider]. It adds its tool to the toolset "web".
func (Module) Toolsets(h *module.Host, _ instance.Tables) []module.Toolset {
	search := tool.Tool{
		Name: toolName, Description: "Search the web. Gives titles, addresses and excerpts; web_fetch reads a page.",
		Schema: toolbox.Schema(`"query":{"type":"string"}`, "query"),
		Effect: tool.Outward, Consent: tool.Auto, Plan: module.WithHost(h, plan), Run: module.WithHost(h, run),
	}
	return []module.Toolset{{Set: tool.Set{Name: "web", Tools: []tool.Tool{search}}, Withheld: func(agent string) []string {
		if checkMaySearch(h.Settings(), agent) != nil {
			return []string{toolName}
		}
		return nil
	}}}
}
