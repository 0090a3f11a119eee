package cli

import (
	"errors"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/taskboard"
	"countersign/taskboard/calendar"
)

// This file has the subcommands of `task` for schedules and reminders.

func (p *program) schedulesCommand() *cobra.Command {
	cmd := p.open().List("List schedules, reminders and tasks that wait for a time", "", func(s *session, _ bool, limit int) error {
		s.noteUnreadFiles()
		tasks, err := taskboard.Timed(s.DB, "", limit)
		if err != nil {
			return err
		}
		words := map[string]string{}
		for _, t := range tasks {
			if words[t.ID], err = s.Control.Workflow.Describe(s.DB, t, relay.Address{}); err != nil {
				return err
			}
		}
		return cmdline.PrintRows(s.Printer, tasks, "There are no schedules or reminders.", "ID ASSIGNEE TITLE WHEN", func(t taskboard.Task) []any {
			return []any{t.ID, t.Assignee, t.Title, words[t.ID]}
		})
	})
	cmd.Use = "schedules"
	return cmd
}

// calendarFlags name the calendar that a new task keeps to.
type calendarFlags struct{ whenOpen, onOpenDays string }

func (f *calendarFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.whenOpen, "only-when-open", "", "skip the times at which this `CALENDAR` is closed: NYSE, XETR, LSE or a file in calendars/")
	flags.StringVar(&f.onOpenDays, "only-on-open-days", "", "skip the days on which this `CALENDAR` stays closed")
}

func (f calendarFlags) readInto(s *taskboard.Spec) error {
	return errors.Join(
		cmdline.ReadFlag("only-when-open", f.whenOpen, &s.OnlyWhenOpen, calendar.ParseName),
		cmdline.ReadFlag("only-on-open-days", f.onOpenDays, &s.OnlyOnOpenDays, calendar.ParseName))
}

func (p *program) remindCommand() *cobra.Command {
	var zone, reportTo string
	var only calendarFlags
	cmd := cmdline.WithJSON(cmdline.WithAs(&cobra.Command{
		Use: "remind WHEN TEXT", Short: "Have a text posted at a time or on a schedule, and print its id", Args: cmdline.AtLeast("WHEN", "TEXT"),
		Example: "  countersign task remind 20m --as alice the oven\n  countersign task remind \"0 9 * * 1\" --report-to rocketchat:#ops hand over the pager",
		RunE: p.inHome(func(s *session) error {
			var made control.Submitted
			err := s.Act(func(tx *store.Tx, by control.Actor) error {
				spec := taskboard.Spec{Remind: true, Text: s.text(), ReportTo: relay.Address{Person: by.Person.Name}}
				names, err := s.Control.Names(tx)
				if err != nil {
					return err
				}
				if err := cmdline.ReadFlag("report-to", reportTo, &spec.ReportTo, names.Address); err != nil {
					return err
				}
				if err := by.MayReportTo(spec.ReportTo); err != nil {
					return err
				}
				spec.ReportTo = control.KeepPrivate(spec, by.Person.Name, by.Person.Name != "")
				if err := spec.SetZone(zone, s.Settings().ZoneOf(by.Person.Name)); err != nil {
					return err
				}
				if err := spec.SetWhen(s.Args[0], time.Now()); err != nil {
					return err
				}
				if err := only.readInto(&spec); err != nil {
					return err
				}
				made, err = s.Control.Submit(tx, by, control.Work{Task: spec})
				return err
			})
			if err != nil {
				return err
			}
			return s.printMade(made.Task)
		}),
	}))
	cmd.SetFlagErrorFunc(flagOrText)
	cmd.Flags().StringVar(&zone, "timezone", "", "the `ZONE` of its time (default: that of --as, else the instance's)")
	cmd.Flags().StringVar(&reportTo, "report-to", "", "the `ADDRESS` that gets it (default: the person of --as, else delivery.notify)")
	only.addTo(cmd.Flags())
	return cmd
}

// printMade prints a new task's id. The words on its time go to the log, so that a script reads only the id.
func (s *session) printMade(t taskboard.Task) error {
	if t.IsTimed() {
		words, err := s.Control.InWords(s.DB, control.Actor{}, t, "set")
		if err != nil {
			return err
		}
		slog.Info(words)
	}
	if s.JSON {
		return s.PrintJSON(t)
	}
	return s.Printf("%s", t.ID)
}

func (p *program) rescheduleCommand() *cobra.Command {
	var change taskboard.Change
	var reportTo string
	cmd := withText(p.open().Change("reschedule ID [WHEN]", "Change a schedule or a reminder", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
		change.When = s.text()
		t, err := s.Control.RescheduleAsTyped(tx, by, s.Args[0], change, reportTo)
		if err != nil {
			return "", err
		}
		return s.Control.InWords(tx, by, t, "rescheduled")
	}))
	cmd.Flags().StringVar(&change.Timezone, "timezone", "", "its new `ZONE`")
	cmd.Flags().StringVar(&change.Text, "text", "", "its new `TEXT`")
	cmd.Flags().StringVar(&reportTo, "report-to", "", "its new `ADDRESS`")
	return cmd
}

func (p *program) timedSwitch(name, short string) *cobra.Command {
	return p.open().Change(name+" ID", short, func(s *session, tx *store.Tx, by control.Actor) (string, error) {
		return s.switchTimed(tx, by, name, s.Args[0])
	})
}

// switchTimed pauses or resumes a timed task, as the verb says.
func (s *session) switchTimed(tx *store.Tx, by control.Actor, verb, id string) (string, error) {
	change := s.Control.PauseTimed
	if verb == "resume" {
		change = s.Control.ResumeTimed
	}
	t, err := change(tx, by, id)
	if err != nil {
		return "", err
	}
	return s.Control.InWords(tx, by, t, verb+"d")
}
