package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	_ "time/tzdata" // for machines without zone files, whichever main is built

	"github.com/spf13/cobra"

	"countersign/approvals/guard"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

func (p *program) auditCommand() *cobra.Command {
	var subject string
	list := p.open().List("List the newest rows", "", func(s *session, _ bool, limit int) error { return s.listAudit(subject, limit) })
	list.Flags().StringVar(&subject, "subject", "", "only rows about this `ID`, such as p12 or t3")
	var head string
	verify := &cobra.Command{Use: "verify", Short: "Check the hash chain", Args: cmdline.Exactly(), RunE: p.inAudit(func(s *session) error {
		if head != "" {
			if err := audit.VerifyHead(s.DB, head); err != nil {
				return err
			}
		}
		return s.verifyAudit()
	})}
	verify.Flags().StringVar(&head, "head", "", "an earlier head, as `ID:HASH`, that the log must still have")
	return cmdline.Group("audit", "Read and verify the audit", list, verify,
		&cobra.Command{Use: "export", Short: "Print every row as JSON Lines", Args: cmdline.Exactly(), RunE: p.inAudit((*session).exportAudit)})
}

// inAudit is [program.inHome], but refuses to create a database, whose empty audit would pass for the real one.
func (p *program) inAudit(do func(*session) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if p.home.LacksDatabase() {
			return fmt.Errorf("there is no database at %s, and so no audit; name the home with --home, or use `countersign restore`", p.home.Database())
		}
		return p.inHome(do)(cmd, args)
	}
}

func (s *session) listAudit(subject string, limit int) error {
	entries, err := audit.Latest(s.DB, subject, limit)
	if err != nil {
		return err
	}
	return cmdline.PrintRows(s.Printer, entries, "The audit has no such rows.", "ID TIME ACTOR CHANNEL ACTION SUBJECT DETAIL", func(e audit.Entry) []any {
		return []any{e.ID, e.At, e.Name, e.Channel, e.Action, e.Subject, gist(e.Detail)}
	})
}

// gist picks the part of a row's detail that says most to a person. --json has all of it.
func gist(detail json.RawMessage) string {
	var fields struct{ Cause, Reason, Outcome, Summary, Title string }
	if json.Unmarshal(detail, &fields) != nil {
		return string(detail)
	}
	return text.Line(cmp.Or(fields.Cause, fields.Reason, fields.Outcome, fields.Summary, fields.Title), 60)
}

func (s *session) verifyAudit() error {
	head, err := audit.Verify(s.DB)
	if err != nil {
		return err
	}
	if head.ID == 0 {
		return fmt.Errorf("nothing was verified, as the audit in %s has no rows; if it should have, check --home, or use `countersign restore`", s.home)
	}
	return s.Printf("The audit is intact: %s, head %s", text.Count(int(head.ID), "row"), head.Hash)
}

func (s *session) exportAudit() error {
	out := bufio.NewWriter(s.Out)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return errors.Join(audit.Each(s.DB, func(e audit.Entry) error { return encoder.Encode(e) }), out.Flush())
}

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
