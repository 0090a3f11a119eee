package runbook

import (
	"context"
	"slices"

	"countersign/engine/internal/sandbox"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/writable"
	"countersign/engine/module"
)

// A marker marks what a command writes as foreign text, in the caller's workspace and in any other that the command names.
type marker struct {
	host *module.Host
	// source is empty if the output is trusted.
	source string
	// agents are held by their keys, as one may be renamed while the command runs.
	agents []string
	since  taint.Moment
}

func (r Runbook) newMarker(h *module.Host, name, caller string, argv []string) *marker {
	m := &marker{host: h, since: taint.Now()}
	if r.TrustedOutput {
		return m
	}
	m.source = "the runbook " + name
	named := slices.Concat(r.inspect(r.workspaces.Now(), argv).Inputs, r.Outputs)
	for _, a := range h.Agents().Agents {
		within := func(path string) bool { return sandbox.Within(writable.Real(path), writable.Real(a.Workspace())) }
		if a.ID == caller || slices.ContainsFunc(named, within) {
			m.agents = append(m.agents, a.Key())
		}
	}
	return m
}

// mark marks what has been written since it last succeeded.
func (m *marker) mark(ctx context.Context) error {
	registry, now, complete := m.host.Agents(), taint.Now(), true
	for _, a := range registry.Agents {
		if !slices.Contains(m.agents, a.Key()) {
			continue
		}
		if err := taint.WorkspaceOf(registry, a).MarkWrittenSince(ctx, m.host.DB, m.since, m.source); err != nil {
			return err
		}
		complete = complete && !a.Moved()
	}
	if complete { // a workspace that is being renamed is looked at again
		m.since = now
	}
	return nil
}
