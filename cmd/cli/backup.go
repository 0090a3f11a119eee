package cli

import "github.com/spf13/cobra"

func (p *program) backupCommand() *cobra.Command { return group("backup", "") }
