package cli

import (
	"math"

	"github.com/spf13/cobra"

	"countersign/approvals/guard"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
)

func (p *program) marksCommand() *cobra.Command {
	return cmdline.Group("marks", "Review and clear the marks of foreign text",
		p.open().List("List the newest marks", "", func(s *session, _ bool, limit int) error {
			marks, err := control.Marks(s.DB, math.MaxInt64, limit)
			if err != nil {
				return err
			}
			return cmdline.PrintRows(s.Printer, marks, "Nothing is marked.", "ID SINCE ON SOURCE", func(m control.Mark) []any { return []any{m.ID, m.At, m.About, m.Source} })
		}),
		p.open().Change("clear ID", "Clear a mark, after looking at what it is on", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
			return "Cleared " + s.Args[0] + ".", s.Control.ClearMark(tx, by, s.Args[0])
		}))
}

func (p *program) findingsCommand() *cobra.Command {
	return cmdline.Group("findings", "Read what the detectors have found",
		p.open().List("List the newest findings; --json has their evidence", "", func(s *session, _ bool, limit int) error {
			findings, err := guard.Findings(s.DB, limit)
			if err != nil {
				return err
			}
			return cmdline.PrintRows(s.Printer, findings, "There are no findings.", "ID TIME LEVEL RULE FINDING", func(f guard.Finding) []any {
				return []any{f.ID, f.At, f.Level, f.Rule, f.Summary}
			})
		}))
}
