// Package webhooks turns what outside systems report, such as alerts and pushes, into tasks.
//
// A delivery is one authenticated request. It is stored before it is acknowledged. Deliveries with the same
// key belong to one event, which has one task: a repeat changes nothing, news goes to the task's agent, and a
// closing delivery withdraws the task's cards. All that a delivery holds is foreign text.
//
// This package is not part of the promised API and may change.
package webhooks

import (
	"context"
	"embed"
	"sync"
	"time"

	"countersign/engine/commands"
	"countersign/engine/module"
	"countersign/engine/module/cmdline"
	"countersign/engine/module/page"
	"countersign/store"
)

//go:embed migrations
var schema embed.FS

// Module is the feature "webhooks".
type Module struct{}

var _ interface {
	module.Configurable
	module.MultiConfigurable
	module.Migrator
	module.Worker
	module.Restorer
	module.Checker
	module.StatusReporter
	commands.Chatter
	cmdline.Commander
	page.Pager
} = Module{}

// Name implements [module.Module].
func (Module) Name() string { return "webhooks" }

// Schema implements [module.Migrator].
func (Module) Schema() store.Schema { return schema }

// Start implements [module.Worker].
func (Module) Start(ctx context.Context, h *module.Host) func() {
	// If the last webhook was removed while the service was down, it may have left deliveries and cards behind.
	leftBehind, _ := store.Value[bool](h.DB, `SELECT EXISTS (SELECT 1 FROM webhook_queue) OR EXISTS (`+selectOpenTasks+`)`)
	if len(configOf(h.Settings().Tables)) == 0 && !leftBehind {
		return nil
	}
	return func() {
		var listener sync.WaitGroup
		listener.Go(func() { listen(ctx, h) })
		h.DB.WorkInTx(ctx, queueTopic, h.Workflow.Resilient(func(tx *store.Tx) (time.Time, error) { return advanceAll(tx, h) }))
		listener.Wait()
	}
}
