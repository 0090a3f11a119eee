package cli

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/engine/module/cmdline"
)

func (p *program) restoreCommand() *cobra.Command {
	var r app.Restore
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Bring a home back from a backup, with its agents paused",
		Long: "Bring a home back from a backup, with its agents paused.\n\nThe passphrase or the recovery key comes from a prompt or COUNTERSIGN_PASSPHRASE.\n" +
			"FILE may also be the copy of the database that an upgrade kept, which replaces only the database.",
		Args:        cmdline.Exactly("FILE"),
		Annotations: map[string]string{keepsRoot: "yes"},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if r.Home, err = config.FindHome(p.homeFlag); err != nil {
				return err
			}
			if r.File, err = filepath.Abs(args[0]); err != nil {
				return err
			}
			r.Plugins, r.Secrets, r.Progress = p.plugins, p.secrets, p.progress
			r.Passphrase = func() (string, error) {
				return p.archivePassphrase("Passphrase of the backup, or the recovery key", nil)
			}
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			report, err := r.Run(ctx)
			if len(report) == 0 {
				return err
			}
			return errors.Join(err, p.printerFor(cmd).Printf("%s", strings.Join(report, "\n")))
		},
	}
	cmd.Flags().BoolVar(&r.Replace, "force", false, "restore into a home that is not empty, and move what it holds aside")
	cmd.Flags().StringVar(&r.KeyFile, "key", "", "the `FILE` with the recovery key, or a backup.key, for an automatic backup")
	return cmd
}
