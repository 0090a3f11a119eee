package engine

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/internal/scene"
	"countersign/engine/internal/toolbox"
	"countersign/engine/tool"
)

// Servers supply the toolsets whose tools are only known at run time.
type Servers interface {
	// Toolsets returns every configured set, with its tools as they were last seen. It does
	// not wait. The revision changes whenever the sets do.
	Toolsets() (sets []tool.Set, revision int64)
	// Connect brings one set up to date, and starts its server if need be. It is cheap
	// while that is connected. An error is fit for the model.
	Connect(ctx context.Context, set string) error
	// Held returns an error, fit for the model, if the named tool waits for a person to accept its definition.
	Held(name string) error
}

// A toolCache holds the tools of the registry and servers that were last asked about.
type toolCache struct {
	mu       sync.Mutex
	registry *agent.Registry
	revision int64
	box      *toolbox.Box
	// built holds only the program's own.
	built *toolbox.Box
}

// tools returns the program's tools, and those that the settings in force define.
func (e *Engine) tools() *toolbox.Box {
	c, registry := &e.toolCache, e.parts.Agents()
	c.mu.Lock()
	defer c.mu.Unlock()
	var served []tool.Set
	var revision int64
	if e.parts.Servers != nil {
		served, revision = e.parts.Servers.Toolsets()
	}
	if c.registry != registry || c.revision != revision {
		box, err := c.built.With(slices.Concat(registry.Runbooks.Toolsets(), served))
		if err != nil { // loading the settings and listing a server's tools refuse what leads here
			slog.Error("some tools cannot be used", "error", err)
		}
		c.registry, c.revision, c.box = registry, revision, box
	}
	return c.box
}

// findTool returns one of the agent's tools, and first asks the server that it would be from.
func (r *runner) findTool(ctx context.Context, name string) (*toolbox.Tool, error) {
	if set, served := r.tools().Serving(r.agent.Tools, name); served {
		if err := r.parts.Servers.Connect(ctx, set); err != nil {
			return nil, err
		}
		if err := r.parts.Servers.Held(name); err != nil {
			return nil, err
		}
	}
	return r.tools().Find(r.agent.Tools, name)
}

func (e *Engine) scene(run string) scene.Scene {
	return scene.Scene{DB: e.db, Flow: e.flow, Toolsets: e.tools().All(), Reload: e.reload, Model: e.parts.Model, Run: run}
}

// unasked returns the tool if the agent has it and it needs no person, and otherwise nil.
func (r *runner) unasked(name string) (*toolbox.Tool, error) {
	t, _ := r.tools().Find(r.agent.Tools, name) // the error only says that there is none
	if t == nil {
		return nil, nil
	}
	ruling, err := r.judge(r.db, r.agent, t, tool.Plan{}, approvals.Facts{})
	if err == nil {
		ruling, err = applySkills(r.db, r.run, name, ruling)
	}
	if err != nil || ruling.Rule != approvals.Auto {
		return nil, err
	}
	return t, nil
}
