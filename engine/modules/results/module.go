// Package results lets an agent's work be counted and scored.
//
// A run registers typed results, asks which of some items it has not reported yet, and commits to claims
// that are resolved when they are due. An item counts as reported only once its report has arrived. A claim
// never changes, and no model has a say in its outcome.
//
// This package is not part of the promised API and may change.
package results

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

const toolset = "results"

//go:embed migrations
var schema embed.FS

// Module is the feature "results".
type Module struct{}

var _ interface {
	module.Migrator
	module.ToolProvider
	module.Worker
	module.Tallier
	module.Renamer
	module.Checker
	commands.Chatter
	cmdline.Commander
	page.Pager
} = Module{}

// Name implements [module.Module].
func (Module) Name() string { return "results" }

// Schema implements [module.Migrator].
func (Module) Schema() store.Schema { return schema }

func hasToolset(a *agent.Agent) bool { return slices.Contains(a.Tools, toolset) }

// hasRows reports whether anything is stored of an agent, or for "" of any.
func hasRows(q store.Querier, agent string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM claims WHERE ?1 IN ('', agent))
		OR EXISTS (SELECT 1 FROM results WHERE ?1 IN ('', agent)) OR EXISTS (SELECT 1 FROM reported_items WHERE ?1 IN ('', agent))`, agent)
}

// RenamePerson implements [module.Renamer].
func (Module) RenamePerson(tx *store.Tx, from, to string) error {
	for _, statement := range []string{
		`UPDATE results SET owner = ?2 WHERE owner = ?1`,
		`UPDATE reported_items SET person = ?2 WHERE person = ?1`,
		`UPDATE claims SET owner = ?2 WHERE owner = ?1`,
		`UPDATE claims SET requester = ?2 WHERE requester = ?1`,
		`UPDATE claims SET report_to = json_set(report_to, '$.person', ?2) WHERE report_to ->> 'person' = ?1`,
	} {
		if err := tx.Exec(statement, from, to); err != nil {
			return err
		}
	}
	return nil
}

// RenameAgent implements [module.Renamer]. Ids are only in columns named agent.
func (Module) RenameAgent(*store.Tx, string, string) error { return nil }

// A view is what one reader may see of an agent's results and claims.
type view struct {
	// agent is empty for every agent's.
	agent string
	// owner is set in a person's direct chat, which also shows what is private to them.
	owner string
	// operator sees all, in the CLI and on the admin page.
	operator bool
}

// visible is the condition for a view's [view.args].
const visible = `?1 IN ('', agent) AND (?3 OR owner IN ('', ?2)) `

func (v view) args(more ...any) []any { return append([]any{v.agent, v.owner, v.operator}, more...) }
