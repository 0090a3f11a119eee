package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"countersign/engine/control"
)

func (p *program) runsCommand() *cobra.Command {
	return group("runs", "Show runs and their receipts",
		p.listCommand("List the newest runs", "", (*session).listRuns),
		withJSON(&cobra.Command{Use: "show ID", Short: "Show a run's receipt and calls", Args: exactly("ID"), RunE: p.inHome((*session).showRun)}))
}

func (s *session) listRuns(_ bool, limit int) error {
	runs, err := control.Runs(s.DB, limit)
	if err != nil {
		return err
	}
	return printRows(s.printer, runs, "There are no runs yet.", "ID STATE AGENT TASK STARTED TOKENS COST FOR", func(r control.Run) []any {
		return []any{r.ID, r.State, r.Agent, r.Task, r.StartedAt, r.PromptTokens + r.CompletionTokens, r.Cost(), r.Occasion}
	})
}

func (s *session) showRun() error {
	r, err := control.ReportOnRun(s.DB, s.args[0])
	if err != nil {
		return err
	}
	lines := facts("Run", r.ID, "State", string(r.State), "Cause", r.Cause, "Agent", r.Agent, "Task", r.Task, "For", r.Occasion,
		"Parent", r.Parent, "Root", r.Root, "Started", s.time(r.StartedAt), "Receipt", r.Receipt())
	for _, c := range r.Calls {
		lines = append(lines, facts("Call", strings.TrimSpace(c.Tool+" "+string(c.State)+" "+c.Proposal)+": "+c.Summary, "Dismissed", c.Dismissed)...)
	}
	return s.printReport(r, lines)
}
