package runbook

import (
	"github.com/spf13/cobra"

	"countersign/engine/module/cmdline"
)

type runbookRow struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Command     []string `json:"command"`
	Steps       []string `json:"steps,omitempty"`
	OnFailure   []string `json:"on_failure,omitempty"`
	Usage       string   `json:"usage"`
	TimeoutMS   int64    `json:"timeout_ms"`
	ReadOnly    bool     `json:"read_only"`
}

// CLI implements [cmdline.Commander].
func (Module) CLI(open cmdline.Open) *cobra.Command {
	return cmdline.Group("runbooks", "See and end the operator's own commands", tailCLI(open), killCLI(open), open.List("List the runbooks", "", func(s *cmdline.Session, _ bool, _ int) error {
		config := configOf(s.Settings().Tables)
		var rows []runbookRow
		for _, name := range config.names() {
			r := config[name]
			rows = append(rows, runbookRow{name, r.Description, append([]string{}, r.Command...), r.Steps, r.OnFailure, r.Usage(), config.timeLimit(name).Milliseconds(), r.ReadOnly})
		}
		return cmdline.PrintRows(s.Printer, rows, "There is no runbook. Define one as [runbooks.NAME] in countersign.toml.", "NAME COMMAND PARAMETERS DESCRIPTION",
			func(r runbookRow) []any {
				if r.ReadOnly {
					r.Description = "(read-only) " + r.Description
				}
				return []any{r.Name, config[r.Name].overview(), r.Usage, r.Description}
			})
	}))
}
