// Package app wires the packages together for one home.
package app

import (
	"context"
	"sync/atomic"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/cmd/internal/config"
	"countersign/engine"
	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/scrub"
	"countersign/taskboard"
)

// Schemas is every package's tables.
var Schemas = []store.Schema{audit.Schema, people.Schema, relay.Schema, approvals.Schema, taskboard.Schema, engine.Schema}

// An App is an open home. It starts no work by itself, so the CLI uses it as it is.
type App struct {
	DB      *store.DB
	Outbox  *relay.Outbox
	Book    *approvals.Book
	Control *control.Control

	config atomic.Pointer[config.Config]
}

// Open opens the home's database.
func Open(ctx context.Context, c *config.Config, secrets *scrub.Scrubber) (*App, error) {
	db, err := store.Open(ctx, c.Home.Database(), secrets, Schemas...)
	if err != nil {
		return nil, err
	}
	a := &App{DB: db}
	a.config.Store(c)
	a.Outbox = relay.NewOutbox(func() relay.Config { return a.Config().Delivery })
	a.Book = approvals.NewBook(a.Outbox, func() approvals.Config { return a.Config().Approvals })
	a.Control = control.New(a.Outbox, a.Book, a.roster)
	return a, nil
}

// Config returns the settings in force.
func (a *App) Config() *config.Config { return a.config.Load() }

func (a *App) roster() *agent.Roster { return a.Config().Roster }

// SyncPeople stores the configured people, and brings the open cards into line with them.
func (a *App) SyncPeople(tx *store.Tx) error {
	if err := people.Sync(tx, a.Config().People); err != nil {
		return err
	}
	return a.Book.Reissue(tx)
}

// Close closes the database.
func (a *App) Close() error { return a.DB.Close() }
