package cli

import (
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/taskboard"
)

func (p *program) taskCommand() *cobra.Command {
	return cmdline.Group("task", "List and manage tasks",
		p.open().List("List open and recent tasks", "list the newest of any age", (*session).listTasks),
		cmdline.WithJSON(&cobra.Command{Use: "show ID", Short: "Show a task", Args: cmdline.Exactly("ID"), RunE: p.inHome((*session).showTask)}),
		p.open().Change("cancel ID", "Cancel a task", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
			t, err := s.Control.Cancel(tx, by, s.Args[0])
			return "Canceled task " + t.ID + ".", err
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
		p.taskAddCommand(), p.taskNextCommand())
}

// noteUnreadFiles says why a new or changed task file does not show.
func (s *session) noteUnreadFiles() {
	if files, _ := os.ReadDir(s.app.Config().Home.Tasks()); !s.Running && len(files) > 0 {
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
	return s.PrintReport(t, append(cmdline.Facts("Task", t.ID, "Title", t.Title), t.Facts(s.Zone)...), t.Text, result)
}
