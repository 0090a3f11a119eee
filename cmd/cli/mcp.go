package cli

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/engine/mcp"
	"countersign/store"
	"countersign/store/text"
)

func (p *program) mcpCommand() *cobra.Command {
	return group("mcp", "See the MCP servers and their tools",
		p.listCommand("List the MCP servers", "", func(s *session, _ bool, _ int) error {
			rows, err := s.servers()
			if err != nil {
				return err
			}
			return printRows(s.printer, rows, "There is no MCP server. Define one as [mcp.NAME] in countersign.toml.", "NAME STATE CAUSE",
				func(r mcp.State) []any { return []any{r.Name, r.Brief(), r.Cause} })
		}),
		withJSON(&cobra.Command{Use: "tools NAME", Short: "Start or reach a server, and list its tools", Args: exactly("NAME"), RunE: p.inHome(printServerTools)}),
		withJSON(&cobra.Command{Use: "diff NAME", Short: "Show how a server's held tools have changed", Args: exactly("NAME"), RunE: p.inHome(printChanges)}),
		withAs(&cobra.Command{
			Use: "accept NAME CODE", Short: "Accept changed tools, by a code from mcp diff", Args: exactly("NAME", "CODE"), RunE: p.inHome(acceptChanges),
		}))
}

func (s *session) servers() ([]mcp.State, error) {
	if s.running {
		return mcp.States(s.DB)
	}
	return s.Config().MCP.Stopped(s.DB)
}

// serverTools returns the server that the first argument names, and the tools that it offers now.
func (s *session) serverTools() (string, []mcp.Definition, error) {
	state, tools, err := s.tryServer(strings.TrimPrefix(strings.ToLower(s.args[0]), "mcp:"))
	if err != nil {
		return "", nil, err
	}
	if state.Cause != "" {
		return "", nil, fmt.Errorf("the MCP server %s does not work. %s %s", state.Name, state.Cause, strings.TrimSpace(state.Remedy+"\n"+state.Output))
	}
	for _, fault := range state.LeftOut {
		slog.Warn("left out", "tool", fault)
	}
	return state.Name, tools, nil
}

func printServerTools(s *session) error {
	server, tools, err := s.serverTools()
	if err != nil {
		return err
	}
	// What the operator reads here is what later lists are compared with.
	if err := s.DB.Write(s.ctx, func(tx *store.Tx) error { return mcp.AcceptFirst(tx, server, tools) }); err != nil {
		return err
	}
	changes, err := mcp.Changes(s.DB, server, tools)
	if err != nil {
		return err
	}
	for i, d := range tools {
		tools[i].Held = slices.ContainsFunc(changes, func(c mcp.Change) bool { return c.Tool == d.Name })
	}
	if len(changes) > 0 {
		slog.Warn("some tools are held back; `countersign mcp diff " + server + "` shows why")
	}
	return printRows(s.printer, tools, "The server has no usable tool.", "NAME DESCRIPTION", func(d mcp.Definition) []any {
		if d.Held {
			return []any{d.Name, "(held back) " + d.Description}
		}
		return []any{d.Name, d.Description}
	})
}

func printChanges(s *session) error {
	server, tools, err := s.serverTools()
	if err != nil {
		return err
	}
	changes, err := mcp.Changes(s.DB, server, tools)
	switch {
	case err != nil:
		return err
	case s.json:
		return s.printJSON(append([]mcp.Change{}, changes...))
	case len(changes) == 0:
		return s.printf("Nothing is held back: the tools of %s are as they were accepted.", server)
	}
	var text strings.Builder
	for _, c := range changes {
		fmt.Fprintf(&text, "%s\nTo accept %s: countersign mcp accept %s %s\n\n", c.Diff, c.Tool, server, c.Code)
	}
	if len(changes) > 1 {
		fmt.Fprintf(&text, "To accept all %d: countersign mcp accept %s %s", len(changes), server, mcp.CodeOf(changes))
	}
	return s.printf("%s", strings.TrimSpace(text.String()))
}

func acceptChanges(s *session) error {
	server, tools, err := s.serverTools()
	if err != nil {
		return err
	}
	return s.actAndSay(func(s *session, tx *store.Tx, by control.Actor) (string, error) {
		accepted, err := s.Control.AcceptTools(tx, by, server, tools, s.args[1])
		return "Accepted, so agents can use these now: " + mcp.NamesOf(accepted) + ".", err
	})
}

func (s *session) tryServer(name string) (state mcp.State, tools []mcp.Definition, err error) {
	if s.running {
		return mcp.Ask(s.ctx, s.DB, name)
	}
	c := s.Config()
	if c.MCP[name] == nil {
		return state, nil, fmt.Errorf("there is no MCP server %q; %s", text.Line(name, 40), text.Suggest(name, c.MCP.Names()))
	}
	// This shell may well lack the credentials of other tables.
	if err := s.Resolve(s.ctx, c); !c.Resolved("mcp." + name) {
		return state, nil, err
	}
	s.learnSecrets() // its definitions may be stored
	state, tools = c.MCP.Try(s.ctx, name, s.DB.Secrets)
	return state, tools, nil
}
