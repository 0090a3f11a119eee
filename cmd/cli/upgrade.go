package cli

import "github.com/spf13/cobra"

func (p *program) upgradeCommand() *cobra.Command { return group("upgrade", "") }
