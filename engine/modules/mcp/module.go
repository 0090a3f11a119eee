// Package mcp makes tools of what Model Context Protocol servers offer.
//
// A server is foreign. Its tools are outward and need approval whatever it claims, unless
// the operator declares them read-only. Its definitions are checked before a model sees them,
// and its results taint. After its first
// list, a new or changed tool is held back until a person has accepted it. A grant or an
// approval covers one version of one tool of one server. A call is sent at most once: one
// that never left has failed, and one whose answer did not come is unknown.
//
// A server is started when it is first needed, and kept running from then on. It has at
// most one child at a time, and none outlives the service.
//
// An OAuth login is made by a command and kept in the vault. A run may renew it, and never
// waits for a person to log in.
//
// This package is not part of the promised API and may change.
package mcp

import (
	"errors"
	"sync"
	"time"

	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/engine/module/cmdline"
	"countersign/engine/module/page"
	"countersign/store"
)

// Module is the feature "mcp".
type Module struct{}

var _ interface {
	module.Configurable
	module.WorkspaceOwner
	module.Resolver
	module.Prober
	module.StatusReporter
	module.Migrator
	module.ToolProvider
	module.Adviser
	module.Connector
	module.Answerer
	cmdline.Commander
	page.Pager
} = Module{}

// Name implements [module.Module].
func (Module) Name() string { return "mcp" }

// Schema implements [module.Migrator].
func (Module) Schema() store.Schema { return schema }

func configOf(tables instance.Tables) Config { return instance.Table[Config](tables) }

// NewConfig implements [module.Configurable].
func (Module) NewConfig() (string, any) { return "mcp", new(Config) }

// Resolve implements [module.Resolver].
func (Module) Resolve(tables instance.Tables, read func(table, key, reference string) (string, error)) error {
	config := configOf(tables)
	var errs []error
	for _, name := range config.names() {
		errs = append(errs, config[name].resolve(func(key, reference string) (string, error) { return read("mcp."+name, key, reference) }))
	}
	return errors.Join(errs...)
}

// Toolsets implements [module.ToolProvider].
func (Module) Toolsets(_ *module.Host, tables instance.Tables) []module.Toolset {
	return configOf(tables).toolsets()
}

// Connect implements [module.Connector].
func (Module) Connect(h *module.Host) module.Connections {
	return &connections{Pool: newPool(h.DB, h.Vault, h.Outbox, h.Approvals, h.Settings, func() time.Duration { return h.Settings().Grace })}
}

// connections runs a pool from the moment that it first has a server.
type connections struct {
	*Pool
	start   sync.Once
	running sync.WaitGroup
}

func (c *connections) Apply(tx *store.Tx, tables instance.Tables) error {
	config := configOf(tables)
	if len(config) > 0 {
		tx.AfterCommit(func() { c.start.Do(func() { c.running.Go(func() { c.Run(c.life) }) }) })
	}
	return c.Pool.Apply(tx, config)
}

func (c *connections) Close() {
	c.end()
	c.running.Wait()
}

// Status implements [module.StatusReporter].
func (Module) Status(h *module.Host, q store.Querier, running bool) (module.Status, error) {
	states, err := statesOf(q, h.Settings(), running)
	status := module.Status{Key: "mcp_servers", Data: states, Noun: "MCP server"}
	for _, s := range states {
		status.Parts = append(status.Parts, module.Part{
			Name: s.Name, State: s.State, Brief: s.Brief(), Since: s.Since, Cause: s.Cause, Remedy: s.Remedy, Output: s.Output,
		})
	}
	return status, err
}
