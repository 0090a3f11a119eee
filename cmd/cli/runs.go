package cli

import (
	"cmp"
	"fmt"
	"strings"
	_ "time/tzdata" // for machines without zone files, whichever main is built

	"github.com/spf13/cobra"

	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/refusal"
)

func (p *program) runsCommand() *cobra.Command {
	return cmdline.Group("runs", "Show runs and their receipts, and take their file changes back",
		p.open().List("List the newest runs", "", (*session).listRuns),
		cmdline.WithJSON(&cobra.Command{Use: "show ID", Short: "Show a run's receipt, calls and file changes", Args: cmdline.Exactly("ID"), RunE: p.inHome((*session).showRun)}),
		&cobra.Command{Use: "undo ID", Short: "Take a run's file changes back", Args: cmdline.Exactly("ID"), RunE: p.inHome((*session).undoRun)})
}

func (s *session) listRuns(_ bool, limit int) error {
	runs, err := control.Runs(s.DB, limit)
	if err != nil {
		return err
	}
	return cmdline.PrintRows(s.Printer, runs, "There are no runs yet.", "ID STATE AGENT TASK STARTED TOKENS COST FOR", func(r control.Run) []any {
		return []any{r.ID, r.State, r.Agent, r.Task, r.StartedAt, r.PromptTokens + r.CompletionTokens, r.Cost(), r.Trigger}
	})
}

func (s *session) showRun() error {
	r, err := control.ReportOnRun(s.DB, s.Args[0])
	if err != nil {
		return err
	}
	lines := cmdline.Facts("Run", r.ID, "State", string(r.State), "Cause", r.Cause, "Agent", r.Agent, "Task", r.Task, "For", r.Trigger,
		"Parent", r.Parent, "Root", r.Root, "Started", s.Time(r.StartedAt), "Receipt", r.Receipt())
	for _, c := range r.Calls {
		lines = append(lines, cmdline.Facts("Call", strings.TrimSpace(c.Tool+" "+string(c.State)+" "+c.Proposal)+": "+c.Summary, "Dismissed", c.Dismissed)...)
	}
	files, err := s.Control.FilesOf(s.DB, r.Run)
	if err != nil {
		return err
	}
	return s.PrintReport(struct {
		control.RunReport
		control.RunFiles
	}{r, files}, append(lines, s.fileFacts(files)...))
}

func (s *session) fileFacts(files control.RunFiles) (lines []control.Fact) {
	for _, c := range files.Changes {
		change := c.Kind + " " + c.Path
		if c.Lost {
			change += " (its earlier content is not kept)"
		} else if c.Earlier != "" {
			change += " (earlier content: " + c.Earlier + ")"
		}
		lines = append(lines, cmdline.Facts("File", change)...)
	}
	for _, note := range files.Notes {
		lines = append(lines, cmdline.Facts("Note", note)...)
	}
	for _, u := range files.Undos {
		lines = append(lines, cmdline.Facts("Undo", fmt.Sprintf("%s of %s, %s, by %s, %s", u.ID, u.Subject, u.State, cmp.Or(u.Person, "the operator"), s.Time(u.AskedAt)))...)
	}
	return lines
}

// undoRun does the work itself, so it needs no running service.
func (s *session) undoRun() error {
	var u control.Undo
	err := s.DB.Write(s.Ctx, func(tx *store.Tx) (err error) {
		u, err = s.Control.Undo(tx, control.Actor{Audit: operator}, s.Args[0], relay.Address{})
		return err
	})
	if err != nil {
		return err
	}
	if u, err = s.Control.FinishUndo(s.Ctx, s.DB, u.ID); err != nil {
		return fmt.Errorf("the undo is not finished, and the service or the next undo goes on with it: %w", err)
	}
	if u.State != control.UndoDone {
		return refusal.Error(strings.Join(u.Lines, "\n"))
	}
	return s.Printf("%s\n`countersign runs undo %s` reverses this.", markup.Visible(strings.Join(u.Lines, "\n")), u.ID)
}

func (p *program) outputCommand() *cobra.Command {
	show := func(s *session) error {
		outputs, err := control.Outputs(s.DB, s.Args[0])
		if err != nil {
			return err
		}
		var texts []string
		for _, o := range outputs {
			texts = append(texts, "== "+o.Summary+"\n"+o.Text)
		}
		return s.PrintReport(outputs, nil, texts...)
	}
	return cmdline.WithJSON(&cobra.Command{
		Use: "output ID", Short: "Show all that a proposal's or a run's calls printed", Args: cmdline.Exactly("ID"), RunE: p.inHome(show),
	})
}
