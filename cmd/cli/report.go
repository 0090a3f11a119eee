package cli

import "github.com/spf13/cobra"

func (p *program) reportCommand() *cobra.Command { return group("report", "") }
