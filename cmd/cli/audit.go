package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"countersign/cmd/internal/config"
	"countersign/engine/module/cmdline"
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

// inAudit is [program.inHome], but makes no database, whose empty audit would pass for the real one.
func (p *program) inAudit(do func(*session) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		home, err := config.FindHome(p.homeFlag)
		if err != nil {
			return err
		}
		if home.LacksDatabase() {
			return fmt.Errorf("there is no database at %s, and so no audit; name the home with --home, or use `countersign restore`", home.Database())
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
