package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"countersign/channel/markup"
	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/cmd/internal/doctor"
	"countersign/engine/module/cmdline"
	"countersign/store/health"
	"countersign/store/text"
)

func (p *program) doctorCommand() *cobra.Command {
	var fix, probe bool
	cmd := cmdline.WithJSON(&cobra.Command{
		Use:   "doctor",
		Short: "Check the home, the channels and the model, and say how to mend what is wrong",
		Long:  "Check the home, the channels and the model, and say how to mend what is wrong.\n\nIt changes nothing without --fix, and exits with 1 if a check fails.",
		Args:  cmdline.Exactly(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, err := config.FindHome(p.homeFlag)
			if err != nil {
				return err
			}
			findings := doctor.Examine(cmd.Context(), doctor.Options{
				Home: home, Plugins: p.plugins, Secrets: p.secrets, Fix: fix, Probe: probe, By: operator,
			})
			return errors.Join(printFindings(p.printerFor(cmd), findings), failedChecks(findings))
		},
	})
	cmd.Flags().BoolVar(&fix, "fix", false, "make the safe repairs first, and name them")
	cmd.Flags().BoolVar(&probe, "probe", false, "also send each model one small request, which is billed")
	return cmd
}

// printFindings cuts nothing short, and puts each remedy below its detail.
func printFindings(p cmdline.Printer, findings []health.Result) error {
	if p.JSON {
		return p.PrintJSON(findings)
	}
	cell := func(text string) string { return strings.Join(strings.Fields(markup.Visible(text)), " ") }
	table := tabwriter.NewWriter(p.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CHECK\tSTATUS\tDETAIL")
	for _, f := range findings {
		fmt.Fprintf(table, "%s\t%s\t%s\n", cell(f.Check), f.Status, cell(f.Detail))
		if f.Remedy != "" {
			fmt.Fprintf(table, "\t\tRemedy: %s\n", cell(f.Remedy))
		}
	}
	return table.Flush()
}

func failedChecks(findings []health.Result) error {
	failed := 0
	for _, f := range findings {
		if f.Status == health.Fail {
			failed++
		}
	}
	if failed == 0 {
		return nil
	}
	return errors.New(text.Count(failed, "check") + " failed")
}

// logWarnings logs what the cheap checks find when the service starts.
func logWarnings(_ context.Context, a *app.App) {
	for _, f := range doctor.AtStart(a) {
		slog.Warn(f.Detail, "check", f.Check, "remedy", f.Remedy)
	}
}
