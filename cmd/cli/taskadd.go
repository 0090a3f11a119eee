package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
	"countersign/taskboard/schedule"
)

// taskFlags are those of `task add`, as typed.
type taskFlags struct {
	title, waitFor, schedule, at, timezone, catchUp, priority, acceptance, budget, reportTo string
	blockedBy                                                                               []string
}

func (p *program) taskAddCommand() *cobra.Command {
	var f taskFlags
	cmd := cmdline.WithJSON(cmdline.WithAs(&cobra.Command{
		Use: "add ASSIGNEE[,ASSIGNEE] TEXT", Short: "Give a task to agents or people, and print its id", Args: cmdline.AtLeast("ASSIGNEE", "TEXT"),
		Example: "  countersign task add ops,research --wait-for first why is the build slow\n  countersign task add ops --schedule \"0 9 * * 1\" \"list what is still open\"",
		RunE: p.inHome(func(s *session) error {
			var t taskboard.Task
			err := s.Act(func(tx *store.Tx, by control.Actor) error {
				names, err := s.Control.Names(tx)
				if err != nil {
					return err
				}
				spec, err := f.spec(names, s.Zone, s.Args[0], s.text())
				if err != nil {
					return err
				}
				if !spec.At.IsZero() && tx.Now.Sub(spec.At) > time.Minute {
					return fmt.Errorf("--at: %s has passed; give a later time, or leave it out to run the task now", spec.At.Format(time.RFC3339))
				}
				if spec.ReportTo.IsZero() {
					spec.ReportTo.Person = by.Person.Name
				}
				submitted, err := s.Control.Submit(tx, by, control.Work{Task: spec})
				t = submitted.Task
				return err
			})
			if err != nil {
				return err
			}
			if s.JSON {
				return s.PrintJSON(t)
			}
			return s.Printf("%s", t.ID)
		}),
	}))
	cmd.SetFlagErrorFunc(flagOrText)
	flags := cmd.Flags()
	flags.StringVar(&f.title, "title", "", "the title (default: the start of the text)")
	flags.StringVar(&f.waitFor, "wait-for", "all", "with several assignees: all, first or majority")
	flags.StringVar(&f.schedule, "schedule", "", "a `CRON` expression, to make it recur")
	flags.StringVar(&f.at, "at", "", "the `TIME` to run it, such as \"2027-01-05 09:00\"")
	flags.StringVar(&f.timezone, "timezone", "", "the `ZONE` of --schedule and --at (default: the instance's)")
	flags.StringVar(&f.catchUp, "catch-up", "true", "true, false, or how late is still worth it")
	flags.StringVar(&f.priority, "priority", "normal", "low, normal, high, urgent or a number")
	flags.StringSliceVar(&f.blockedBy, "blocked-by", nil, "the `IDS` of tasks that must be done first")
	flags.StringVar(&f.acceptance, "acceptance", "", "what a person checks the result against")
	flags.StringVar(&f.budget, "budget", "", "the most that it may cost, in `DOLLARS`")
	flags.StringVar(&f.reportTo, "report-to", "", "the `ADDRESS` for its result (default: the person of --as, else delivery.notify)")
	return cmd
}

func (f taskFlags) spec(names taskboard.Names, zone *time.Location, assignees, content string) (s taskboard.Spec, err error) {
	s = taskboard.Spec{Title: f.title, Text: content, Schedule: f.schedule, Acceptance: f.acceptance, BlockedBy: f.blockedBy}
	if s.Assignees, err = names.Assignees(assignees); err != nil {
		return s, err
	}
	if f.timezone != "" {
		if zone, err = text.Zone(f.timezone); err != nil {
			return s, fmt.Errorf("--timezone: %w", err)
		}
		s.Timezone = zone.String()
	}
	return s, errors.Join(
		cmdline.ReadFlag("wait-for", f.waitFor, &s.WaitFor, taskboard.ParseWaitFor),
		cmdline.ReadFlag("at", f.at, &s.At, func(text string) (time.Time, error) { return schedule.ParseTime(text, zone) }),
		cmdline.ReadFlag("catch-up", f.catchUp, &s.CatchUp, taskboard.ParseCatchUp),
		cmdline.ReadFlag("priority", f.priority, &s.Priority, taskboard.ParsePriority),
		cmdline.ReadFlag("budget", f.budget, &s.BudgetNano, taskboard.ParseBudget),
		cmdline.ReadFlag("report-to", f.reportTo, &s.ReportTo, names.Address))
}
