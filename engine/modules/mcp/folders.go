package mcp

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"countersign/engine/instance"
	"countersign/engine/internal/sandbox"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/writable"
	"countersign/engine/settings"
	"countersign/store"
)

var ownFile = regexp.MustCompile(`^(countersign\.|master[.-]key|backups$)`)

// Hide implements [module.Resolver]. It keeps the files out of every server's sandbox.
func (Module) Hide(tables instance.Tables, files []string) {
	for _, s := range configOf(tables) {
		s.hidden = slices.Clone(files)
	}
}

// followed returns where a path leads, or the path itself if it does not exist.
func followed(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// belowHome returns the parts of the way from the home to a path in it, and otherwise none.
func belowHome(home, path string) []string {
	for _, pair := range [][2]string{{followed(home), followed(path)}, {home, path}} {
		if rel, err := filepath.Rel(pair[0], pair[1]); err == nil && filepath.IsLocal(rel) {
			return strings.Split(rel, "/")
		}
	}
	return nil
}

func inWorkspace(parts []string) bool {
	return len(parts) > 2 && parts[0] == "agents" && parts[2] == "workspace"
}

// exposure says why a sandbox must not have the path, or is empty. It continues a sentence
// that starts with the setting.
func exposure(home, path string, writable bool) string {
	parts := belowHome(home, path)
	switch {
	case slices.Equal(parts, []string{"."}) || writable && sandbox.Within(followed(home), followed(path)): // elsewhere the sandbox covers the home
		return "has " + path + ", which holds the home with its settings and keys; name a narrower path"
	case parts == nil:
	case ownFile.MatchString(parts[0]) || writable && !inWorkspace(parts) && (parts[0] == "agents" || parts[0] == "tasks"):
		return "has " + path + ", which belongs to Countersign itself; give the server a folder of its own"
	}
	if writable {
		if ours := sandbox.Steers(home, path); ours != "" {
			return "has " + path + ", from where the server could change " + ours + "; give it a folder of its own"
		}
	}
	return ""
}

// Workspaces implements [module.WorkspaceOwner]. It returns the workspace of each server that has one.
func (Module) Workspaces(tables instance.Tables) map[string]string {
	workspaces := map[string]string{}
	for name, s := range configOf(tables) {
		if s.Workspace != "" {
			workspaces[name] = s.Workspace
		}
	}
	return workspaces
}

// inspect finds what the server's command has to do with workspaces, its own included.
func (s *Server) inspect(now writable.Snapshot) writable.Report {
	c := writable.Command{Args: slices.Clone(s.Command), Dir: s.home, Env: map[string]string{"PATH": defaultPath}}
	if s.sandboxed() {
		c.Dir = cmp.Or(s.Workspace, "/tmp")
	}
	if s.Workspace != "" {
		c.Mount = "/workspace"
	}
	for name, value := range s.Env {
		if !reference.MatchString(value) {
			c.Env[name] = strings.TrimPrefix(value, "plain:")
		}
	}
	if program, p := s.locate(); p == nil {
		c.Args[0] = program
	}
	return now.Inspect(c)
}

// checkPrograms refuses servers that would run code which they or an agent could rewrite.
func (c Config) checkPrograms(file settings.Table, workspaces map[string]string) error {
	names := slices.DeleteFunc(c.names(), func(name string) bool { return c[name].home == "" })
	if len(names) == 0 {
		return nil
	}
	folders := writable.Folders{Home: c[names[0]].home, Servers: workspaces}
	now := folders.Now()
	var errs []error
	for _, name := range names {
		c[name].workspaces = folders
		if problem := c[name].inspect(now).Problem; problem != nil {
			errs = append(errs, file.Errorf("mcp."+name+"."+problem.Key, "%s", problem.Text))
		}
	}
	return errors.Join(errs...)
}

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
func (s *supervisor) markAndOpen() (*connection, catalogue, *problem) {
	if s.URL == "" {
		if err := s.write(s.openFolders); err != nil {
			logUnsaved(s.name, err)
			return nil, catalogue{}, &problem{cause: "its folder could not be marked", remedy: "Run `countersign doctor`, and mend the database."}
		}
	}
	return s.open(s.active, s.tools)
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
