package app

import (
	"context"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/cmd/internal/api"
	"countersign/engine/retention"
	"countersign/store"
)

// keepSmall deletes what is too old.
func (r *running) keepSmall(ctx context.Context) {
	retention.Pruner{
		Host: r.Host, Config: func() retention.Config { return r.App.Config().Retention }, Forget: api.Forget,
		Tell: func(tx *store.Tx, text string) error {
			return r.Outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Plain("⚠️ " + text)})
		},
	}.Run(ctx)
}
