package app

import (
	"context"
	"errors"
	"fmt"

	"countersign/cmd/internal/config"
	"countersign/cmd/internal/safekeeping"
	"countersign/store"
	"countersign/store/scrub"
)

func (r *running) keepBackups(ctx context.Context) {
	safekeeping.Keeper{DB: r.DB, Outbox: r.Outbox, Settings: func() (safekeeping.Source, safekeeping.Config) {
		c := r.App.Config()
		return safekeeping.Source{Home: string(c.Home), DB: r.DB, Vault: r.Vault, Dir: c.Home.Path(c.Backup.Dir)}, c.Backup
	}}.Run(ctx)
}

// Formats returns the format of the database at path, and this release's. It changes nothing.
func Formats(path string) (has, newest int, err error) {
	db, err := store.OpenReadOnly(path, scrub.New())
	if err != nil {
		return 0, 0, err
	}
	has, newest, err = store.Formats(db, Schemas...)
	return has, newest, errors.Join(err, db.Close())
}

// RefuseMigration is for a command beside a running service, whose tables must not change under it.
func RefuseMigration(home config.Home) error {
	// Opening the home reports a database that cannot be read.
	if has, newest, _ := Formats(home.Database()); has > 0 && has < newest {
		return fmt.Errorf("the running service is an older release (format %d; this one uses %d); restart it, which upgrades the database", has, newest)
	}
	return nil
}
