package mcp

import (
	"cmp"
	"slices"
	"strings"

	"countersign/engine/internal/writable"
)

// Workspaces returns the workspace of each server that has one, by the server's name. It follows [Config.Check].
func (c Config) Workspaces() map[string]string {
	workspaces := map[string]string{}
	for name, s := range c {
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
func (c Config) checkPrograms(refuse func(key, problem string)) {
	names := slices.DeleteFunc(c.Names(), func(name string) bool { return c[name].home == "" })
	if len(names) == 0 {
		return
	}
	folders := writable.Folders{Home: c[names[0]].home, Servers: c.Workspaces()}
	now := folders.Now()
	for _, name := range names {
		c[name].workspaces = folders
		if problem := c[name].inspect(now).Problem; problem != nil {
			refuse("mcp."+name+"."+problem.Key, problem.Text)
		}
	}
}

// programProblem is the same check at each start, as a link may have changed since.
func (s *Server) programProblem() *problem {
	if found := s.inspect(s.workspaces.Now()).Problem; found != nil {
		return &problem{cause: found.Error(), remedy: "Correct its settings, or the link that leads there.", blocked: true}
	}
	return nil
}
