package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"
	_ "time/tzdata" // for machines without zone files, whichever main is built

	"github.com/spf13/cobra"

	"countersign/cmd/internal/app"
	"countersign/cmd/internal/backup"
	"countersign/cmd/internal/backup/archive"
	"countersign/cmd/internal/config"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/text"
)

func (p *program) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:         "backup FILE",
		Short:       "Write the home to one encrypted archive",
		Long:        "Write the home to one encrypted archive, whether or not the service runs.\n\nThe passphrase comes from a prompt or COUNTERSIGN_PASSPHRASE, and is all that a restore needs.",
		Args:        cmdline.Exactly("FILE"),
		Annotations: map[string]string{keepsRoot: "yes"},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := p.needInstance(); err != nil {
				return fmt.Errorf("there is nothing to back up: %w", err)
			}
			if err := openAsOwner(cmd.Context(), p.home); err != nil {
				return err
			}
			return p.inDatabase((*session).backUp)(cmd, args)
		},
	}
}

func (s *session) backUp() error {
	file, err := filepath.Abs(s.Args[0])
	if err != nil {
		return err
	}
	if _, err := os.Lstat(file); err == nil {
		return fmt.Errorf("%s exists, and is not overwritten; name a new file", file)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := os.Stat(filepath.Dir(file)); err != nil {
		return fmt.Errorf("the folder for the backup must exist: %w", err)
	}
	passphrase, err := s.archivePassphrase("Passphrase of the backup", backup.CheckPassphrase)
	if err != nil {
		return err
	}
	source := backup.Source{Home: string(s.home), DB: s.DB, Vault: s.Vault}
	c, invalid := s.loadConfig()
	if invalid == nil {
		source.Dir = s.home.Path(c.Backup.Dir)
	}
	ctx, stop := interruptible(s.Ctx)
	defer stop()
	r, err := source.Backup(ctx, file, passphrase, s.progress("backing up"))
	if err != nil {
		return err
	}
	for _, remark := range r.Remarks {
		slog.Warn(remark)
	}
	if more := r.Remarked - len(r.Remarks); more > 0 {
		slog.Warn("more files were left out", "count", more)
	}
	if invalid == nil {
		s.warnOfOutsideCredentials(c)
	}
	// The backup is audited even if the output is lost.
	return errors.Join(s.Printf("Wrote and verified %s: %s, %.1f MiB before compression.", file, text.Count(r.Files, "file"), mebibytes(r.Bytes)),
		s.DB.Write(s.Ctx, func(tx *store.Tx) error { return r.Record(tx, app.Operator, file) }))
}

func (p *program) warnOfOutsideCredentials(c *config.Config) {
	_ = c.Resolve(p.secrets) // only to learn the files' names; doctor reports what does not resolve
	for _, path := range c.CredentialFiles {
		if within, err := filepath.Rel(string(c.Home), path); err != nil || !filepath.IsLocal(within) {
			slog.Warn("a credential file is outside the home, and so not in the backup", "file", path)
		}
	}
}

func (p *program) archivePassphrase(question string, check func(string) error) (string, error) {
	passphrase, err := readPassphrase(question, check)
	p.secrets.Add(passphrase)
	return passphrase, err
}

// progress writes a line at the start, and then every two seconds.
func (p *program) progress(doing string) archive.Progress {
	var shown time.Time
	return func(bytes int64) {
		if time.Since(shown) >= 2*time.Second {
			shown = time.Now()
			fmt.Fprintf(p.log, "%s: %.1f MiB so far\n", doing, mebibytes(bytes))
		}
	}
}

func mebibytes(bytes int64) float64 { return float64(bytes) / (1 << 20) }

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
			if r.File, err = filepath.Abs(args[0]); err != nil {
				return err
			}
			r.Home, r.Plugins, r.Secrets, r.Progress = p.home, p.plugins, p.secrets, p.progress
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
