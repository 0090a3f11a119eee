package mcp

import (
	"context"
	"net"
	"net/url"

	"countersign/engine/internal/taint"
	"countersign/store"
)

func sourceOf(server string) string { return "the MCP server " + server }

// openFolders marks the folders that the server is known to write to: its workspace, or
// without a sandbox those places in workspaces that its settings name. It can write at any
// time, so no single file can be told apart.
func (t target) openFolders(tx *store.Tx) error {
	var folders []string
	switch {
	case t.Workspace != "":
		folders = []string{t.Workspace}
	case t.URL == "" && !t.sandboxed():
		folders = t.inspect(t.workspaces.Now()).Inputs
	}
	for _, folder := range folders {
		if err := taint.OpenFolder(tx, t.home, folder, sourceOf(t.name)); err != nil {
			return err
		}
	}
	return nil
}

// markAndOpen marks the folders again before a child starts, as a link may have changed.
func (k *supervisor) markAndOpen() (*connection, catalogue, *problem) {
	if k.URL == "" {
		if err := k.write(k.openFolders); err != nil {
			logUnsaved(k.name, err)
			return nil, catalogue{}, &problem{cause: "its folder could not be marked", remedy: "Run `countersign doctor`, and mend the database."}
		}
	}
	return k.open(k.inOffice, k.tools)
}

// onHost reports whether the server runs on this machine, where nothing of ours confines it.
func (s *Server) onHost() bool {
	if s.URL == "" {
		return !s.sandboxed()
	}
	u, err := url.Parse(s.URL)
	return err == nil && isLoopback(u)
}

func isLoopback(u *url.URL) bool {
	return u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
}

// markWritten marks what a server on the host may have written for an agent during a call.
func (p *Pool) markWritten(ctx context.Context, t target, agent string, began taint.Moment) error {
	registry := &p.settings().Registry
	a := registry.Get(agent)
	if a == nil || !t.onHost() {
		return nil
	}
	return taint.WorkspaceOf(registry, a).MarkWrittenSince(ctx, p.db, began, sourceOf(t.name))
}
