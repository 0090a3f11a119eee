package cli

import (
	"github.com/spf13/cobra"

	"countersign/store/text"
)

func (p *program) budgetCommand() *cobra.Command {
	return withJSON(&cobra.Command{Use: "budget", Short: "Show today's spend by agent", Args: exactly(), RunE: p.inHome(func(s *session) error {
		b, err := s.Control.Budget(s.DB)
		if err != nil {
			return err
		}
		lines := facts("Spent on "+string(b.Day), b.String())
		for _, line := range b.Agents {
			lines = append(lines, facts("Agent "+line.Agent, line.String())...)
		}
		return s.printReport(b, append(lines, facts("Waiting", text.Count(b.Waiting, "run"))...))
	})})
}
