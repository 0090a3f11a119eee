package cli

import "github.com/spf13/cobra"

func (p *program) restoreCommand() *cobra.Command { return group("restore", "") }
