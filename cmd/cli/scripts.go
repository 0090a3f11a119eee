package cli

import "github.com/spf13/cobra"

func (p *program) scriptsCommand() *cobra.Command { return group("scripts", "") }
