package cli

import (
	"github.com/spf13/cobra"

	"countersign/engine/runbook"
)

type runbookRow struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Command     []string `json:"command"`
	Usage       string   `json:"usage"`
	TimeoutMS   int64    `json:"timeout_ms"`
}

func (p *program) runbooksCommand() *cobra.Command {
	return group("runbooks", "See the operator's own commands", p.listCommand("List the runbooks", "", func(s *session, _ bool, _ int) error {
		shelf := s.Config().Registry.Runbooks
		var rows []runbookRow
		for _, name := range shelf.Names() {
			r := shelf[name]
			rows = append(rows, runbookRow{name, r.Description, r.Command, r.Usage(), r.Limit().Milliseconds()})
		}
		return printRows(s.printer, rows, "There is no runbook. Define one as [runbooks.NAME] in countersign.toml.", "NAME COMMAND PARAMETERS DESCRIPTION",
			func(r runbookRow) []any { return []any{r.Name, runbook.Show(r.Command), r.Usage, r.Description} })
	}))
}
