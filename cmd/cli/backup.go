package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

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
			home, err := config.FindHome(p.homeFlag)
			if err != nil {
				return err
			}
			if err := openAsOwner(cmd.Context(), home); err != nil {
				return err
			}
			return p.inDatabase(p.backUp)(cmd, args)
		},
	}
}

func (p *program) backUp(s *session) error {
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
	passphrase, err := p.archivePassphrase("Passphrase of the backup", backup.CheckPassphrase)
	if err != nil {
		return err
	}
	source := backup.Source{Home: string(s.home), DB: s.DB, Vault: s.Vault}
	c, invalid := config.Load(s.home, s.plugins)
	if invalid == nil {
		source.Dir = s.home.Path(c.Backup.Dir)
	}
	ctx, stop := interruptible(s.Ctx)
	defer stop()
	r, err := source.Backup(ctx, file, passphrase, p.progress("backing up"))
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
		p.nameWhatIsOutside(c)
	}
	return errors.Join(s.Printf("Wrote and verified %s: %s, %.1f MiB before compression.", file, text.Count(r.Files, "file"), mebibytes(r.Bytes)),
		s.DB.Write(s.Ctx, func(tx *store.Tx) error { return r.Record(tx, operator, file) }))
}

func (p *program) nameWhatIsOutside(c *config.Config) {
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
