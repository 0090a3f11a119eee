package cli

import (
	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/engine/module/cmdline"
)

func (p *program) agentCommand() *cobra.Command {
	list := p.open().List("List the agents", "", func(s *session, _ bool, _ int) error {
		status, err := s.Control.Status(s.DB, s.Running)
		if err != nil {
			return err
		}
		return cmdline.PrintRows(s.Printer, status.Agents, "There is no agent. `countersign agent add ID` makes one.", "ID STATE RUNS DESCRIPTION",
			func(a control.AgentStatus) []any { return []any{a.ID, a.State, a.Runs, a.Description} })
	})
	return cmdline.Group("agent", "Add, try and inspect agents", list, p.agentAdoptCommand())
}
