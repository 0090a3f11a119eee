package runbook

import (
	"cmp"
	"context"

	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store/health"
)

// Module is the feature "runbook".
type Module struct{}

// Name implements [module.Module].
func (Module) Name() string { return "runbook" }

func configOf(tables instance.Tables) Config { return instance.Table[Config](tables) }

// NewConfig implements [module.Configurable].
func (Module) NewConfig() (string, any) { return "runbooks", new(Config) }

// CheckConfig implements [module.Configurable].
func (Module) CheckConfig(c module.ConfigContext) error {
	return configOf(c.Tables).Check(c.File, c.Path, c.People, c.Toolsets)
}

// CheckPrograms implements [module.ProgramRunner].
func (Module) CheckPrograms(c module.ConfigContext, workspaces map[string]string) error {
	return configOf(c.Tables).CheckPrograms(c.File, c.Path("."), workspaces)
}

// StoredAs implements [module.LastGood].
func (Module) StoredAs() string { return "Runbooks" }

// QuickChecks implements [module.QuickChecker].
func (Module) QuickChecks(s *instance.Settings) []health.Result { return configOf(s.Tables).Checks() }

// Toolsets implements [module.ToolProvider], with a set of one tool for each runbook.
func (Module) Toolsets(h *module.Host, tables instance.Tables) (sets []module.Toolset) {
	config := configOf(tables)
	for _, name := range config.Names() {
		r := config[name]
		sets = append(sets, module.Toolset{
			NoRequests: true, Manual: func(person, _ string) bool { return r.Serves(person) },
			Set: tool.Set{Name: toolsetPrefix + name, Tools: []tool.Tool{{
				Name: ToolName(name), Description: cmp.Or(r.Description, "Runs the operator's runbook "+name+"."), Schema: r.schema(), Effect: tool.Outward,
				Plan: func(_ context.Context, c tool.Call) (tool.Plan, error) { return r.Plan(c.Args) },
				Run:  func(ctx context.Context, c tool.Call) (tool.Result, error) { return r.runAndMark(ctx, h, name, c) },
			}}},
		})
	}
	return sets
}
