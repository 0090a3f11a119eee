package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"
	_ "time/tzdata" // for machines without zone files, whichever main is built

	"github.com/spf13/cobra"

	"countersign/cmd/internal/config"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
	"countersign/taskboard/schedule"
	"countersign/taskboard/taskfile"
)

func (p *program) taskCommand() *cobra.Command {
	return cmdline.Group("task", "List and manage tasks",
		p.open().List("List open and recent tasks", "list the newest of any age, helpers too", (*session).listTasks),
		cmdline.WithJSON(&cobra.Command{Use: "show ID", Short: "Show a task", Args: cmdline.Exactly("ID"), RunE: p.inHome((*session).showTask)}),
		p.open().Change("cancel ID", "Cancel a task", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
			t, err := s.Control.Cancel(tx, by, s.Args[0])
			if err != nil {
				return "", err
			}
			running, err := control.RunbooksOf(tx, t.ID)
			done := "Canceled task " + t.ID + "."
			for _, id := range running {
				done += " " + id + " has started, and goes on; `countersign runbooks kill " + id + "` ends it."
			}
			return done, err
		}),
		p.open().Change("now ID", "Run a scheduled task at once", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
			t, err := s.Control.RunNow(tx, by, s.Args[0])
			if !s.Running {
				return "Queued as task " + t.ID + ".", err
			}
			return "Running now as task " + t.ID + ".", err
		}),
		withText(p.open().Change("reopen ID [COMMENT]", "Start a task again, or send it back", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
			t, err := s.Control.Reopen(tx, by, s.Args[0], s.text())
			return "Reopened task " + t.ID + "; it is " + t.Standing() + ".", err
		})),
		withText(p.open().Change("done ID [ANSWER]", "Finish or accept a task, or answer a question", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
			t, err := s.Control.Done(tx, by, s.Args[0], s.text())
			return "Marked task " + t.ID + " as done.", err
		})),
		withText(p.open().Change("comment ID TEXT", "Comment on a task", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
			t, err := s.Control.Comment(tx, by, s.Args[0], s.text())
			return "Added the comment to task " + t.ID + ".", err
		}), "TEXT"),
		p.taskAddCommand(), p.taskNextCommand(), p.schedulesCommand(), p.remindCommand(), p.rescheduleCommand(),
		p.timedSwitch("pause", "Hold a schedule or a reminder"), p.timedSwitch("resume", "Let a paused one go on"))
}

// noteUnreadFiles tells the user that changes to task files do not show until the service runs.
func (s *session) noteUnreadFiles() {
	if files, _ := os.ReadDir(s.home.Tasks()); !s.Running && len(files) > 0 {
		slog.Info("the service is not running; it reads changes in tasks/ when it starts")
	}
}

// text returns the arguments after the first.
func (s *session) text() string { return strings.Join(s.Args[1:], " ") }

func (s *session) listTasks(all bool, limit int) error {
	s.noteUnreadFiles()
	list := taskboard.Current
	if all {
		list = taskboard.Latest
	}
	tasks, err := list(s.DB, limit)
	if err != nil {
		return err
	}
	return cmdline.PrintRows(s.Printer, tasks, "There are no tasks.", "ID STATUS ASSIGNEE CREATED TITLE", func(t taskboard.Task) []any {
		return []any{t.ID, t.Standing(), t.Assignee, t.CreatedAt, t.Title}
	})
}

func (s *session) showTask() error {
	s.noteUnreadFiles()
	t, err := control.ReportOnTask(s.DB, s.Args[0])
	if err != nil {
		return err
	}
	var result string
	if t.Result != "" {
		result = "Result:\n" + t.Result
	}
	var payload string
	if t.Event != nil {
		payload = "Payload:\n" + t.Event.Payload
	}
	return s.PrintReport(t, append(cmdline.Facts("Task", t.ID, "Title", t.Title), t.Facts(s.Zone)...), t.Text, payload, result)
}

// taskFlags are those of `task add`, as typed.
type taskFlags struct {
	only                                                                                                calendarFlags
	title, waitFor, schedule, at, timezone, catchUp, maxDataAge, priority, acceptance, budget, reportTo string
	blockedBy                                                                                           []string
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
				spec, err := f.spec(names, s.Settings().ZoneOf(by.Person.Name), s.Args[0], s.text())
				if err != nil {
					return err
				}
				if err := schedule.CheckAhead(spec.At, tx.Now, spec.At.Location()); err != nil {
					return fmt.Errorf("--at: %w, or leave it out to run the task now", err)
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
			return s.printMade(t)
		}),
	}))
	cmd.SetFlagErrorFunc(flagOrText)
	flags := cmd.Flags()
	flags.StringVar(&f.title, "title", "", "the title (default: the start of the text)")
	flags.StringVar(&f.waitFor, "wait-for", "all", "with several assignees: all, first or majority")
	flags.StringVar(&f.schedule, "schedule", "", "a `CRON` expression, to make it recur")
	flags.StringVar(&f.at, "at", "", "the `TIME` to run it, such as \"2027-01-05 09:00\" or 2h")
	flags.StringVar(&f.timezone, "timezone", "", "the `ZONE` of --schedule and --at (default: that of --as, else the instance's)")
	flags.StringVar(&f.catchUp, "catch-up", "true", "true, false, or how late is still worth it")
	flags.StringVar(&f.maxDataAge, "max-data-age", "", "flag data from the internet that is older than this `DURATION`")
	f.only.addTo(flags)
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
		cmdline.ReadFlag("at", f.at, &s.At, func(text string) (time.Time, error) { return schedule.ParseMoment(text, time.Now().In(zone)) }),
		cmdline.ReadFlag("catch-up", f.catchUp, &s.CatchUp, taskboard.ParseCatchUp),
		cmdline.ReadFlag("max-data-age", f.maxDataAge, &s.MaxDataAge, text.ParseDuration),
		f.only.readInto(&s),
		cmdline.ReadFlag("priority", f.priority, &s.Priority, taskboard.ParsePriority),
		cmdline.ReadFlag("budget", f.budget, &s.BudgetNano, taskboard.ParseBudget),
		cmdline.ReadFlag("report-to", f.reportTo, &s.ReportTo, names.Address))
}

const maxPreview = 10_000

func (p *program) taskNextCommand() *cobra.Command {
	var from string
	var count int
	cmd := &cobra.Command{Use: "next FILE", Short: "Check a task file, and print when it will run", Args: cmdline.Exactly("FILE"), RunE: func(_ *cobra.Command, args []string) error {
		if count < 1 || count > maxPreview {
			return fmt.Errorf("--count must be from 1 to %d", maxPreview)
		}
		file, zone, err := p.readTaskFile(args[0])
		if err != nil {
			return err
		}
		after := time.Now().In(zone)
		if err := cmdline.ReadFlag("from", from, &after, func(text string) (time.Time, error) { return schedule.ParseTime(text, zone) }); err != nil {
			return err
		}
		if caution := file.Spec.Caution(); caution != "" && file.Spec.Calendar() != "" {
			slog.Warn(caution)
		}
		times, err := preview(file.Spec, p.home.Calendars().Find, after.In(zone), count)
		for _, at := range times {
			fmt.Fprintln(p.out, at.Format(time.RFC3339))
		}
		return err
	}}
	cmd.Flags().StringVar(&from, "from", "", "list the times after this `TIME` (default: now)")
	cmd.Flags().IntVar(&count, "count", 5, "how many times to list")
	return cmd
}

// readTaskFile takes a path, or the name of a file in the home. Without a home, the
// names of agents and people go unchecked.
func (p *program) readTaskFile(path string) (taskfile.File, *time.Location, error) {
	against := taskfile.Context{AnyNames: true, Zone: time.Local, FindCalendar: p.home.Calendars().Find}
	switch c, err := p.loadConfig(); {
	case errors.Is(err, config.ErrNoConfig):
		slog.Info("there is no configuration, so the names of agents, people and channels are not checked")
	case err != nil:
		return taskfile.File{}, nil, err
	default:
		against = c.TaskContext()
	}
	path, err := findTaskFile(p.home, path)
	if err != nil {
		return taskfile.File{}, nil, err
	}
	file := taskfile.Read(path, against)
	if file.Err != nil || file.Spec.Timezone == "" {
		return file, against.Zone, file.Err
	}
	zone, err := text.Zone(file.Spec.Timezone)
	return file, zone, err
}

func findTaskFile(home config.Home, name string) (string, error) {
	for _, path := range []string{name, home.Path(name), filepath.Join(home.Tasks(), name), filepath.Join(home.Tasks(), name+".md")} {
		// A file that cannot be reached counts as found, so that reading it reports the cause.
		if info, err := os.Stat(path); err == nil && !info.IsDir() || errors.Is(err, os.ErrPermission) {
			return path, nil
		}
	}
	return "", fmt.Errorf("there is no file %q, here or in %s; give the path of a task file", name, home.Tasks())
}

func preview(s taskboard.Spec, find taskboard.FindCalendar, after time.Time, count int) ([]time.Time, error) {
	switch {
	case s.Schedule == "" && s.At.IsZero():
		slog.Info("the file has neither schedule nor at, so it runs once, as soon as it is in tasks/")
		return []time.Time{after}, nil
	case s.Schedule == "" && !s.At.After(after):
		slog.Info("its time has passed, so it runs at once if catch_up allows", "at", s.At.Format(time.RFC3339))
		return nil, nil
	case s.Schedule == "":
		if err := s.CheckCalendar(find, after); err != nil {
			return nil, err
		}
		return []time.Time{s.At}, nil
	case s.Calendar() != "":
		return previewOpen(s, find, after, count)
	}
	timetable, err := s.Timetable()
	if err != nil {
		return nil, err
	}
	var times []time.Time
	for at := timetable.Next(after); !at.IsZero() && len(times) < count; at = timetable.Next(at) {
		times = append(times, at)
	}
	return times, nil
}

// previewOpen returns the times that are known, and an error if the calendar ends before there are enough.
func previewOpen(s taskboard.Spec, find taskboard.FindCalendar, after time.Time, count int) (times []time.Time, err error) {
	open, err := s.OpenTimes(find)
	for err == nil && len(times) < count {
		if after, err = open.Next(after); after.IsZero() {
			break
		}
		times = append(times, after)
	}
	return times, err
}
