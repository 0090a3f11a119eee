// Package app wires the packages together for one home.
package app

import (
	"context"
	"embed"
	"sync/atomic"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/cmd/internal/admin"
	"countersign/cmd/internal/api"
	"countersign/cmd/internal/backup"
	"countersign/cmd/internal/config"
	"countersign/engine"
	"countersign/engine/budget"
	"countersign/engine/instance"
	"countersign/engine/model/router"
	"countersign/engine/module"
	"countersign/engine/retention"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/scrub"
	"countersign/store/vault"
	"countersign/taskboard"
)

//go:embed migrations
var schema embed.FS

// Schemas returns the tables of the core and of the modules.
func Schemas(modules module.Set) []store.Schema {
	return append([]store.Schema{
		audit.Schema, vault.Schema, people.Schema, relay.Schema, approvals.Schema, taskboard.Schema, engine.Schema, router.Schema,
		guard.Schema, budget.Schema, retention.Schema, admin.Schema, api.Schema, schema,
	}, modules.Schemas()...)
}

// An App is an open home. It starts no work by itself, so the CLI uses it as it is.
type App struct {
	*module.Host
	config atomic.Pointer[config.Config]
}

// New returns the app of an open database. Until [App.Use] has been called, only DB and Vault work.
func New(db *store.DB, v *vault.Vault, modules module.Set) *App {
	a := &App{}
	outbox := relay.NewOutbox(func() relay.Config { return a.Config().Delivery })
	a.Host = module.NewHost(module.Host{
		DB: db, Vault: v, Outbox: outbox, Modules: modules,
		Approvals: approvals.NewService(outbox, func() approvals.Config { return a.Config().Approvals }),
		Settings:  func() *instance.Settings { return a.Config().Instance },
	})
	return a
}

// Open is [New] for the home that the options name, whose database it creates or migrates.
func Open(ctx context.Context, o vault.Options, secrets *scrub.Scrubber, modules module.Set) (*App, error) {
	if err := backup.Whole(o.Home); err != nil {
		return nil, err
	}
	db, err := store.Open(ctx, config.Home(o.Home).Database(), secrets, Schemas(modules)...)
	if err != nil {
		return nil, err
	}
	return New(db, vault.New(db, o), modules), nil
}

// Use puts settings in force. They must not be changed afterwards.
func (a *App) Use(c *config.Config) { a.config.Store(c) }

// Config returns the settings in force.
func (a *App) Config() *config.Config { return a.config.Load() }

// Resolve reads the credentials of c, from the vault too.
func (a *App) Resolve(ctx context.Context, c *config.Config) error {
	c.Vault = func(name string) (string, error) { return a.Vault.Get(ctx, name) }
	return c.Resolve(a.DB.Secrets)
}

// SyncPeople stores the configured people, and brings open cards and work into line with them.
func (a *App) SyncPeople(tx *store.Tx) error {
	_, err := a.Control.ChangePeople(tx, func() error { return people.Sync(tx, a.Config().People) })
	return err
}

// Close closes the database.
func (a *App) Close() error { return a.DB.Close() }
