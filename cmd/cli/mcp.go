package cli

import "github.com/spf13/cobra"

func (p *program) mcpCommand() *cobra.Command { return group("mcp", "") }
