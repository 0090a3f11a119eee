package engine

import (
	"log/slog"
	"slices"
	"sync"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/tools/files"
	"countersign/engine/internal/tools/memories"
	"countersign/engine/internal/tools/tasks"
	"countersign/engine/internal/tools/web"
	"countersign/engine/tool"
)

// Toolsets returns the built-in tools.
func Toolsets() []tool.Set { return []tool.Set{files.Set(), web.Set(), memories.Set(), tasks.Set()} }

// A toolCache holds the tools of the roster that was last asked about.
type toolCache struct {
	mu     sync.Mutex
	roster *agent.Roster
	box    *toolbox.Box
	// built holds only the program's own.
	built *toolbox.Box
}

// tools returns the program's tools, and those that the settings in force define.
func (e *Engine) tools() *toolbox.Box {
	c, roster := &e.toolCache, e.parts.Roster()
	if len(roster.Runbooks) == 0 {
		return c.built
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.roster != roster {
		box, err := toolbox.New(slices.Concat(e.parts.Toolsets, roster.Runbooks.Toolsets()))
		if err != nil { // loading the settings refuses what leads here
			slog.Error("the runbooks cannot be used", "error", err)
			box = c.built
		}
		c.roster, c.box = roster, box
	}
	return c.box
}

// unasked returns the tool if the agent has it and it needs no person, and otherwise nil.
func (r *runner) unasked(name string) (*toolbox.Tool, error) {
	t, _ := r.tools().Find(r.agent.Tools, name) // the error only says that there is none
	if t == nil {
		return nil, nil
	}
	if ruling, err := r.judge(r.db, r.agent, t, tool.Plan{}, approvals.Facts{}); err != nil || ruling.Rule != approvals.Auto {
		return nil, err
	}
	return t, nil
}
