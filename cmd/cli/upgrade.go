package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"countersign/cmd/internal/app"
	"countersign/cmd/internal/backup"
	"countersign/cmd/internal/config"
	"countersign/cmd/internal/doctor"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/health"
)

func (p *program) upgradeCommand() *cobra.Command {
	var check bool
	cmd := cmdline.WithJSON(&cobra.Command{
		Use:   "upgrade --check",
		Short: "Try this release's migrations and doctor on a copy of the database",
		Long:  "Try this release's migrations and doctor on a copy of the database, with the home's settings.\n\nThe service may be running. It exits with 1 if a check fails.",
		Args:  cmdline.Exactly(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !check {
				return errors.New("give --check to try this release on a copy; the upgrade itself happens when this release starts the service")
			}
			home, err := config.FindHome(p.homeFlag)
			if err != nil {
				return err
			}
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			findings, err := p.rehearse(ctx, home)
			if err != nil {
				return err
			}
			return errors.Join(printFindings(p.printerFor(cmd), findings), failedChecks(findings))
		},
	})
	cmd.Flags().BoolVar(&check, "check", false, "report, and change nothing")
	return cmd
}

// rehearse copies only the database, as neither a migration nor doctor writes anything else.
func (p *program) rehearse(ctx context.Context, home config.Home) ([]health.Result, error) {
	has, outdated, err := app.FormatOf(home.Database(), p.plugins.Modules)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no database to upgrade in %s; name the home with --home", home)
	}
	if err != nil {
		return []health.Result{health.Failure("upgrade", err.Error(), "Keep the release that runs now.")}, nil
	}
	dir, turn, err := backup.Scratch(ctx, string(home))
	if err != nil {
		return nil, err
	}
	defer turn.Close()
	copied, err := backup.CopyDatabase(ctx, home.Database(), dir)
	if err != nil {
		return nil, err
	}
	db, err := store.Open(ctx, copied, p.secrets, app.Schemas(p.plugins.Modules)...)
	if err == nil {
		err = db.Close()
	}
	verdict := health.Good("upgrade", "A copy of the database went from format %d to %d. The rows below are about that copy.", has, store.Format)
	switch {
	case err != nil:
		return []health.Result{health.Failure("upgrade", p.secrets.Scrub(err.Error()), "Keep the release that runs now, and report this. The home is unchanged.")}, nil
	case !outdated:
		verdict = health.Good("upgrade", "The database has format %d, and needs no migration.", has)
	}
	return append([]health.Result{verdict}, doctor.Examine(ctx, doctor.Options{Home: home, Plugins: p.plugins, Secrets: p.secrets, Copy: copied})...), nil
}
