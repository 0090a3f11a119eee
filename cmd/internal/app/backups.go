package app

import (
	"context"
	"errors"
	"fmt"

	"countersign/cmd/internal/backup"
	"countersign/cmd/internal/config"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/scrub"
)

func (r *running) keepBackups(ctx context.Context) {
	backup.Scheduler{DB: r.DB, Outbox: r.Outbox, Settings: func() (backup.Source, backup.Config) {
		c := r.App.Config()
		return backup.Source{Home: string(c.Home), DB: r.DB, Vault: r.Vault, Dir: c.Home.Path(c.Backup.Dir)}, c.Backup
	}}.Run(ctx)
}

// FormatOf returns the format of the database at path, and whether this release would migrate it. It changes nothing.
func FormatOf(path string, modules module.Set) (format int, outdated bool, err error) {
	db, err := store.OpenReadOnly(path, scrub.New())
	if err != nil {
		return 0, false, err
	}
	format, outdated, err = store.FormatOf(db, Schemas(modules)...)
	return format, outdated, errors.Join(err, db.Close())
}

// RefuseMigration is for a command beside a running service, whose tables must not change under it.
func RefuseMigration(home config.Home, modules module.Set) error {
	// Opening the home reports a database that cannot be read.
	if has, outdated, _ := FormatOf(home.Database(), modules); has > 0 && outdated {
		return fmt.Errorf("the running service is an older release, with format %d; restart it, which upgrades the database", has)
	}
	return nil
}
