package cli

import (
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"countersign/engine/mcp"
	"countersign/store/words"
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
		withJSON(&cobra.Command{Use: "tools NAME", Short: "Start or reach a server, and list its tools", Args: exactly("NAME"), RunE: p.inHome(printServerTools)}))
}

func (s *session) servers() ([]mcp.State, error) {
	if s.running {
		return mcp.States(s.DB)
	}
	return s.Config().MCP.Stopped(s.DB)
}

func printServerTools(s *session) error {
	state, tools, err := s.tryServer(strings.TrimPrefix(strings.ToLower(s.args[0]), "mcp:"))
	if err != nil {
		return err
	}
	if state.Cause != "" {
		return fmt.Errorf("the MCP server %s does not work. %s %s", state.Name, state.Cause, strings.TrimSpace(state.Remedy+"\n"+state.Output))
	}
	for _, fault := range state.LeftOut {
		slog.Warn("left out", "tool", fault)
	}
	return printRows(s.printer, tools, "The server has no usable tool.", "NAME DESCRIPTION", func(d mcp.Definition) []any { return []any{d.Name, d.Description} })
}

func (s *session) tryServer(name string) (state mcp.State, tools []mcp.Definition, err error) {
	if s.running {
		return mcp.Ask(s.ctx, s.DB, name)
	}
	c := s.Config()
	if c.MCP[name] == nil {
		return state, nil, fmt.Errorf("there is no MCP server %q; %s", words.Line(name, 40), words.Suggest(name, c.MCP.Names()))
	}
	// This shell may well lack the credentials of other tables.
	if err := s.Resolve(s.ctx, c); !c.Resolved("mcp." + name) {
		return state, nil, err
	}
	state, tools = c.MCP.Try(s.ctx, name, s.DB.Secrets)
	return state, tools, nil
}
