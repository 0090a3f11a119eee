package cli

import (
	"github.com/spf13/cobra"

	"countersign/engine/module/cmdline"
	"countersign/store/text"
)

func (p *program) budgetCommand() *cobra.Command {
	return cmdline.WithJSON(&cobra.Command{Use: "budget", Short: "Show today's spend by agent", Args: cmdline.Exactly(), RunE: p.inHome(func(s *session) error {
		b, err := s.Control.Budget(s.DB)
		if err != nil {
			return err
		}
		lines := cmdline.Facts("Spent on "+string(b.Day), b.String())
		for _, line := range b.Agents {
			lines = append(lines, cmdline.Facts("Agent "+line.Agent, line.String())...)
		}
		return s.PrintReport(b, append(lines, cmdline.Facts("Waiting", text.Count(b.Waiting, "run"))...))
	})})
}
