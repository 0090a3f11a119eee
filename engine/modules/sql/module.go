// Package sql lets agents read the operator's databases, and change them with a person's consent.
//
// The database holds sql_query to reading, one statement and a time limit. An account that it could not hold
// is refused. Whatever a database says is foreign text. sql_execute runs one statement in a transaction,
// against the target that its card named.
//
// This package is not part of the promised API and may change.
package sql

import (
	"context"
	"slices"
	"strings"

	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store/health"
)

// An agent names a database's set, which only includes the one that has the tools.
const (
	toolsSet  = "sql"
	setPrefix = "sql:"
)

// Module is the feature "sql".
type Module struct{}

var _ interface {
	module.Configurable
	module.ProgramRunner
	module.Resolver
	module.ToolProvider
	module.Prober
} = Module{}

// Name implements [module.Module].
func (Module) Name() string { return "sql" }

// Toolsets implements [module.ToolProvider].
func (Module) Toolsets(h *module.Host, tables instance.Tables) []module.Toolset {
	sets := []module.Toolset{{
		Set: tool.Set{Name: toolsSet, Tools: []tool.Tool{schemaTool(h), queryTool(h), executeTool(h)}}, Implied: true, NoRequests: true,
		Note: func(agent string) (string, error) { return note(databasesOf(h.Settings(), agent)), nil },
		Withheld: func(agent string) []string {
			if slices.ContainsFunc(databasesOf(h.Settings(), agent), Database.isWritable) {
				return nil
			}
			return []string{executeName}
		},
	}}
	for _, name := range configOf(tables).names() {
		try := func(ctx context.Context, _ string) []health.Result {
			return configOf(h.Settings().Tables)[name].probe(ctx)
		}
		sets = append(sets, module.Toolset{Set: tool.Set{Name: setPrefix + name}, Includes: []string{toolsSet}, Try: try})
	}
	return sets
}

// databasesOf returns those that an agent may use.
func databasesOf(s *instance.Settings, agent string) (databases []Database) {
	config, a := configOf(s.Tables), s.Get(agent)
	for _, name := range config.names() {
		if a != nil && slices.Contains(a.Tools, setPrefix+name) {
			databases = append(databases, config[name])
		}
	}
	return databases
}

// note tells a model of its databases.
func note(databases []Database) string {
	lines := []string{"Your databases:"}
	for _, d := range databases {
		line := "- " + d.name + " (" + string(d.reader.target.Dialect)
		if !d.isWritable() {
			line += ", read-only"
		}
		lines = append(lines, strings.TrimSuffix(line+"): "+d.Description, ": "))
	}
	return strings.Join(lines, "\n")
}
