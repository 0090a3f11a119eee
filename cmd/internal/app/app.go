// Package app wires the packages together for one home.
package app

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/cmd/internal/admin"
	"countersign/cmd/internal/api"
	"countersign/cmd/internal/backup"
	"countersign/cmd/internal/config"
	"countersign/engine"
	"countersign/engine/agent"
	"countersign/engine/budget"
	"countersign/engine/instance"
	"countersign/engine/model/router"
	"countersign/engine/module"
	"countersign/engine/retention"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/scrub"
	"countersign/store/text"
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

// Operator is the actor of a command that names no person.
var Operator = audit.Person("", "cli", "cli")

var byService = audit.System("service")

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
	if err := backup.CheckWhole(o.Home); err != nil {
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

// notify queues a plain notice for the operators.
func (a *App) notify(tx *store.Tx, notice string) error {
	return a.Outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Plain(notice)})
}

// Close closes the database.
func (a *App) Close() error { return a.DB.Close() }

// FormatOf returns the format of the database at path, and whether this release would migrate it. It changes nothing.
func FormatOf(path string, modules module.Set) (format int, outdated bool, err error) {
	db, err := store.OpenReadOnly(path, scrub.New())
	if err != nil {
		return 0, false, err
	}
	format, outdated, err = store.FormatOf(db, Schemas(modules)...)
	return format, outdated, errors.Join(err, db.Close())
}

// RefuseMigration returns an error if this release would migrate the database. Commands call it
// beside a running service, whose tables must not change under it.
func RefuseMigration(home config.Home, modules module.Set) error {
	// Opening the home reports a database that cannot be read.
	if has, outdated, _ := FormatOf(home.Database(), modules); has > 0 && outdated {
		return fmt.Errorf("the running service is an older release, with format %d; restart it, which upgrades the database", has)
	}
	return nil
}

// A lastGoodConfig is the part of the settings that the CLI needs. The service stores it, so that
// commands still work while the files are invalid. Its JSON names must not change.
type lastGoodConfig struct {
	Zone      string           `json:"Zone"`
	Approvals approvals.Config `json:"Approvals"`
	Delivery  relay.Config     `json:"Delivery"`
	// Instance has the fields of [instance.Settings], and the table of each [module.LastGood].
	Instance json.RawMessage `json:"Roster"`
}

func (a *App) saveLastGood(tx *store.Tx, c *config.Config) error {
	stored, settings := lastGoodConfig{Zone: c.Instance.Zone.String(), Approvals: c.Approvals, Delivery: c.Delivery}, *c.Instance
	stored.Approvals.Zone, settings.Zone, settings.Agents = nil, nil, nil
	for _, each := range c.Instance.Agents {
		settings.Agents = append(settings.Agents, &agent.Agent{ID: each.ID, Dir: each.Dir, Settings: each.Settings, Groups: each.Groups, Draft: each.Draft})
	}
	tables := map[string]any{}
	for i, m := range a.Modules.Configurables() {
		if kept, is := m.(module.LastGood); is {
			tables[kept.StoredAs()] = settings.Tables[i]
		}
	}
	var err error
	if stored.Instance, err = text.JoinJSON(settings, tables); err != nil {
		return err
	}
	encoded, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	return tx.Exec(`INSERT OR REPLACE INTO settings_in_force VALUES (1, ?, '', '')`, tx.ScrubValues(string(encoded)))
}

func (a *App) decodeInstance(stored json.RawMessage) (*instance.Settings, error) {
	var settings instance.Settings
	var fields map[string]json.RawMessage
	if err := cmp.Or(json.Unmarshal(stored, &settings), json.Unmarshal(stored, &fields)); err != nil {
		return nil, err
	}
	for _, m := range a.Modules.Configurables() {
		_, table := m.NewConfig()
		if kept, is := m.(module.LastGood); is && fields[kept.StoredAs()] != nil {
			if err := json.Unmarshal(fields[kept.StoredAs()], table); err != nil {
				return nil, err
			}
		}
		settings.Tables = append(settings.Tables, table)
	}
	return &settings, nil
}

// Refusal returns why the service refused the home's files as they are now, if it did.
// Only the service can tell that a credential is missing.
func Refusal(q store.Querier, home config.Home) error {
	cause, refused, err := store.Maybe(q, store.Column[string], `SELECT cause FROM settings_in_force WHERE refused = ?`, fingerprint(q, home))
	if refused {
		return errors.New(cause)
	}
	return err
}

// UseLastGood puts in force what the running service last took. That has neither
// credentials nor channels' settings, and its people are the database's.
func (a *App) UseLastGood(home config.Home) error {
	stored, err := store.One(a.DB, func(c *lastGoodConfig) []any { return []any{store.JSON(c)} }, `SELECT outline FROM settings_in_force`)
	if err != nil {
		return err
	}
	settings, err := a.decodeInstance(stored.Instance)
	if err != nil {
		return err
	}
	if settings.Zone, err = text.Zone(stored.Zone); err != nil {
		return err
	}
	everyone, err := people.All(a.DB)
	if err != nil {
		return err
	}
	stored.Approvals.Zone, settings.Calendars = settings.Zone, home.Calendars()
	a.Use(&config.Config{Home: home, People: everyone, Instance: settings, File: config.File{Approvals: stored.Approvals, Delivery: stored.Delivery}})
	return nil
}
