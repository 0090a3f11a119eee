// Package runbook makes tools of the commands that an operator defines. A command runs on
// the host without a shell, and a parameter's value stays inside one argument.
//
// This package is not part of the promised API and may change.
package runbook

import (
	"cmp"
	"context"

	"countersign/engine/commands"
	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/engine/module/cmdline"
	"countersign/engine/module/page"
	"countersign/engine/tool"
)

// Module is the feature "runbook".
type Module struct{}

var _ interface {
	module.Configurable
	module.Migrator
	module.Worker
	module.ProgramRunner
	module.LastGood
	module.QuickChecker
	module.ToolProvider
	module.Adviser
	commands.Chatter
	cmdline.Commander
	page.Pager
} = Module{}

// Name implements [module.Module].
func (Module) Name() string { return "runbook" }

func configOf(tables instance.Tables) Config { return instance.Table[Config](tables) }

// NewConfig implements [module.Configurable].
func (Module) NewConfig() (string, any) { return "runbooks", new(Config) }

// StoredAs implements [module.LastGood].
func (Module) StoredAs() string { return "Runbooks" }

// Toolsets implements [module.ToolProvider], with a set of one tool for each runbook.
func (Module) Toolsets(h *module.Host, tables instance.Tables) (sets []module.Toolset) {
	config := configOf(tables)
	for _, name := range config.names() {
		r := config[name]
		sets = append(sets, module.Toolset{
			NoRequests: true, Runbook: config.forEngine(name),
			Set: tool.Set{Name: toolsetPrefix + name, Tools: []tool.Tool{{
				Name: toolName(name), Description: cmp.Or(r.Description, "Runs the operator's runbook "+name+"."), Schema: r.schema(),
				Effect: tool.Outward, ReadOnly: r.ReadOnly,
				Plan: func(_ context.Context, c tool.Call) (tool.Plan, error) { return config.plan(h.DB, name, c.Args) },
				Run:  func(ctx context.Context, c tool.Call) (tool.Result, error) { return config.run(ctx, h, name, c) },
			}}},
		})
	}
	return sets
}
