package mcp

import (
	"context"
	"embed"
	"errors"
	"slices"
	"sync"
	"time"

	"countersign/approvals"
	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/engine/module/page"
	"countersign/store"
	"countersign/store/health"
)

// Module is the feature "mcp".
type Module struct{}

// Name implements [module.Module].
func (Module) Name() string { return "mcp" }

// Schema implements [module.Migrator].
func (Module) Schema() store.Schema { return Schema }

func configOf(tables instance.Tables) Config { return instance.Table[Config](tables) }

// NewConfig implements [module.Configurable].
func (Module) NewConfig() (string, any) { return "mcp", new(Config) }

// CheckConfig implements [module.Configurable].
func (Module) CheckConfig(c module.ConfigContext) error {
	return configOf(c.Tables).Check(c.File, c.Path, c.Toolsets)
}

// Workspaces implements [module.WorkspaceOwner].
func (Module) Workspaces(tables instance.Tables) map[string]string {
	return configOf(tables).Workspaces()
}

// Resolve implements [module.Resolver].
func (Module) Resolve(tables instance.Tables, read func(table, key, reference string) (string, error)) error {
	config := configOf(tables)
	var errs []error
	for _, name := range config.Names() {
		errs = append(errs, config[name].Resolve(func(key, reference string) (string, error) { return read("mcp."+name, key, reference) }))
	}
	return errors.Join(errs...)
}

// Hide implements [module.Resolver].
func (Module) Hide(tables instance.Tables, files []string) { configOf(tables).Hide(files) }

// Toolsets implements [module.ToolProvider].
func (Module) Toolsets(_ *module.Host, tables instance.Tables) []module.Toolset {
	return configOf(tables).Toolsets()
}

// Connect implements [module.Connector].
func (Module) Connect(h *module.Host) module.Connections {
	return &connections{Pool: New(h.DB, h.Outbox, h.Approvals, h.Settings, func() time.Duration { return h.Settings().Grace })}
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

func statesOf(q store.Querier, s *instance.Settings, running bool) ([]State, error) {
	if running {
		return States(q)
	}
	return configOf(s.Tables).Stopped(q)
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

// Probe implements [module.Prober].
func (Module) Probe(ctx context.Context, e module.Exam) []health.Result {
	s := e.Settings
	exam := Exam{
		Config: configOf(s.Tables), Secrets: e.Secrets, Running: e.Running, DB: e.DB, Toolsets: s.Context.Toolsets,
		Policies: map[string]approvals.Layer{"countersign.toml": {Policy: s.Policy, Conditions: s.Rules}},
	}
	for _, a := range s.Agents {
		exam.Policies["agents/"+a.ID+"/agent.toml"] = approvals.Layer{Policy: a.Policy, Conditions: a.Rules}
	}
	return exam.Checks(ctx, slices.DeleteFunc(exam.Config.Names(), func(name string) bool {
		// A running service's record of its child needs no credential.
		recorded := e.Running && exam.Config[name].URL == ""
		return !recorded && !e.HasCredentials("mcp."+name)
	})...)
}

//go:embed templates
var templates embed.FS

// Pages implements [page.Pager].
func (Module) Pages() page.Pages {
	return page.Pages{
		Templates: templates,
		Panels:    []page.Panel{{On: "now", Template: "servers", Load: func(v *page.Visit) (any, error) { return States(v.DB) }}},
	}
}
