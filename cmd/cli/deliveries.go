package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
)

func (p *program) deliveriesCommand() *cobra.Command {
	return cmdline.Group("deliveries", "List and retry messages that have not arrived",
		p.open().List("List pending, failed and unknown deliveries", "list the newest of any state", (*session).listDeliveries),
		p.open().Change("retry ID", "Send a failed or unknown delivery again", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
			return "Queued " + s.Args[0] + " again.", s.Outbox.Retry(tx, by.Audit, s.Args[0])
		}),
		p.open().Change("dismiss ID", "Give up on a failed or unknown delivery", func(s *session, tx *store.Tx, by control.Actor) (string, error) {
			return "Dismissed " + s.Args[0] + ".", relay.Dismiss(tx, by.Audit, s.Args[0])
		}))
}

func (s *session) listDeliveries(all bool, limit int) error {
	deliveries, err := relay.Deliveries(s.DB, all, limit)
	if err != nil {
		return err
	}
	return cmdline.PrintRows(s.Printer, deliveries, "Everything has been delivered.", "ID STATE TO KIND ABOUT CREATED NOTE", func(d relay.Delivery) []any {
		note := cmp.Or(d.Cause, d.Text)
		if d.UnknownSends > 0 && d.MessageID != "" {
			note = "An earlier send is unknown, so it may have arrived twice."
		}
		return []any{d.ID, d.State, d.To, d.Kind, d.Subject, d.CreatedAt, note}
	})
}
