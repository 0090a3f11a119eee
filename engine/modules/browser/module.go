// Package browser is the toolset with which an agent reads pages that need JavaScript or a login, and acts on them with a card.
//
// docs/internals/browser.md has its design.
//
// This package is not part of the promised API and may change.
package browser

import (
	"embed"
	"slices"

	"countersign/engine/agent"
	"countersign/engine/commands"
	"countersign/engine/module"
	"countersign/engine/module/cmdline"
	"countersign/engine/module/page"
	"countersign/store"
)

const toolsetName = "browser"

//go:embed migrations
var schema embed.FS

// Module is the feature "browser".
type Module struct{}

var _ interface {
	module.Configurable
	module.Migrator
	module.ToolProvider
	module.Connector
	module.Checker
	module.StatusReporter
	module.ConsentHolder
	module.Renamer
	module.Restorer
	module.Adviser
	commands.Chatter
	cmdline.Commander
	page.Pager
} = Module{}

// Name implements [module.Module].
func (Module) Name() string { return "browser" }

// Schema implements [module.Migrator].
func (Module) Schema() store.Schema { return schema }

func browses(a *agent.Agent) bool { return a != nil && slices.Contains(a.Tools, toolsetName) }
