package mcp

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/text"
)

// CLI implements [cmdline.Commander].
func (Module) CLI(open cmdline.Open) *cobra.Command {
	return cmdline.Group("mcp", "See the MCP servers and their tools",
		open.List("List the MCP servers", "", func(s *cmdline.Session, _ bool, _ int) error {
			rows, err := statesOf(s.DB, s.Settings(), s.Running)
			if err != nil {
				return err
			}
			return cmdline.PrintRows(s.Printer, rows, "There is no MCP server. Define one as [NAME] in countersign.toml.", "NAME STATE CAUSE",
				func(r State) []any { return []any{r.Name, r.Brief(), r.Cause} })
		}),
		cmdline.WithJSON(&cobra.Command{Use: "tools NAME", Short: "Start or reach a server, and list its tools", Args: cmdline.Exactly("NAME"), RunE: open(printServerTools)}),
		cmdline.WithJSON(&cobra.Command{Use: "diff NAME", Short: "Show how a server's held tools have changed", Args: cmdline.Exactly("NAME"), RunE: open(printChanges)}),
		cmdline.WithAs(&cobra.Command{
			Use: "accept NAME CODE", Short: "Accept changed tools, by a code from mcp diff", Args: cmdline.Exactly("NAME", "CODE"), RunE: open(acceptChanges),
		}))
}

// serverTools returns the server that the first argument names, and the tools that it offers now.
func serverTools(s *cmdline.Session) (string, []Definition, error) {
	state, tools, err := tryServer(s, strings.TrimPrefix(strings.ToLower(s.Args[0]), "mcp:"))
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

func printServerTools(s *cmdline.Session) error {
	server, tools, err := serverTools(s)
	if err != nil {
		return err
	}
	// What the operator reads here is what later lists are compared with.
	if err := s.DB.Write(s.Ctx, func(tx *store.Tx) error { return AcceptFirst(tx, server, tools) }); err != nil {
		return err
	}
	changes, err := Changes(s.DB, server, tools)
	if err != nil {
		return err
	}
	for i, d := range tools {
		tools[i].Held = slices.ContainsFunc(changes, func(c Change) bool { return c.Tool == d.Name })
	}
	if len(changes) > 0 {
		slog.Warn("some tools are held back; `countersign mcp diff " + server + "` shows why")
	}
	return cmdline.PrintRows(s.Printer, tools, "The server has no usable tool.", "NAME DESCRIPTION", func(d Definition) []any {
		if d.Held {
			return []any{d.Name, "(held back) " + d.Description}
		}
		return []any{d.Name, d.Description}
	})
}

func printChanges(s *cmdline.Session) error {
	server, tools, err := serverTools(s)
	if err != nil {
		return err
	}
	changes, err := Changes(s.DB, server, tools)
	switch {
	case err != nil:
		return err
	case s.JSON:
		return s.PrintJSON(append([]Change{}, changes...))
	case len(changes) == 0:
		return s.Printf("Nothing is held back: the tools of %s are as they were accepted.", server)
	}
	var text strings.Builder
	for _, c := range changes {
		fmt.Fprintf(&text, "%s\nTo accept %s: countersign mcp accept %s %s\n\n", c.Diff, c.Tool, server, c.Code)
	}
	if len(changes) > 1 {
		fmt.Fprintf(&text, "To accept all %d: countersign mcp accept %s %s", len(changes), server, CodeOf(changes))
	}
	return s.Printf("%s", strings.TrimSpace(text.String()))
}

func acceptChanges(s *cmdline.Session) error {
	server, tools, err := serverTools(s)
	if err != nil {
		return err
	}
	return s.ActAndSay(func(tx *store.Tx, by control.Actor) (string, error) {
		if err := by.MustBeApprover("accept a changed tool"); err != nil {
			return "", err
		}
		accepted, err := AcceptCode(tx, by.Audit, server, tools, s.Args[1])
		return "Accepted, so agents can use these now: " + NamesOf(accepted) + ".", err
	})
}

func tryServer(s *cmdline.Session, name string) (state State, tools []Definition, err error) {
	if s.Running {
		return Ask(s.Ctx, s.DB, name)
	}
	c := configOf(s.Settings().Tables)
	if c[name] == nil {
		return state, nil, fmt.Errorf("there is no MCP server %q; %s", text.Line(name, 40), text.Suggest(name, c.Names()))
	}
	if err := s.ReadCredentials("mcp." + name); err != nil {
		return state, nil, err
	}
	s.LearnSecrets() // its definitions may be stored
	state, tools = c.Try(s.Ctx, name, s.DB.Secrets)
	return state, tools, nil
}
