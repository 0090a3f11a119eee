package cli

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"countersign/channel/relay"
	"countersign/cmd/internal/api"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
)

func (p *program) tokenCommand() *cobra.Command {
	var reportTo string
	create := p.open().Change("create NAME", "Make an API token, and print it this once", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
		names, err := s.Control.Names(tx)
		var address relay.Address
		if err := errors.Join(err, cmdline.ReadFlag("report-to", reportTo, &address, names.Address), approverOnly(by)); err != nil {
			return "", err
		}
		return api.CreateToken(tx, by.Audit, s.Args[0], address)
	})
	create.Flags().StringVar(&reportTo, "report-to", "", "the `ADDRESS` for the results of its tasks (default: delivery.notify)")
	revoke := p.open().Change("revoke NAME", "End an API token", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
		if err := approverOnly(by); err != nil {
			return "", err
		}
		return api.RevokeToken(tx, s.Control, by.Audit, s.Args[0])
	})
	return cmdline.Group("token", "Manage API tokens", create, revoke,
		cmdline.WithJSON(&cobra.Command{Use: "list", Short: "List the API tokens", Args: cmdline.Exactly(), RunE: p.inHome(func(s *session) error {
			tokens, err := api.Tokens(s.DB)
			if err != nil {
				return err
			}
			return cmdline.PrintRows(s.Printer, tokens, "There are no API tokens.", "NAME CREATED REPORTS-TO", func(t api.Token) []any {
				return []any{t.Name, t.CreatedAt, cmp.Or(t.ReportTo, "delivery.notify")}
			})
		})}))
}

func approverOnly(by control.Actor) error {
	if by.IsApprover() {
		return nil
	}
	return errors.New("only an approver can manage tokens")
}
