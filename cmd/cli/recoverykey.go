package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"countersign/cmd/internal/backup"
	"countersign/cmd/internal/config"
	"countersign/engine/module/cmdline"
	"countersign/store/vault"
)

const recoveryKeyPurpose = "If this machine is lost, it restores a copy of an automatic backup, secrets included."

func (p *program) recoveryKeyCommand() *cobra.Command {
	var replace bool
	cmd := &cobra.Command{
		Use:   "recovery-key [FILE]",
		Short: "Make the key that restores automatic backups on another machine",
		Long: "Make the key that opens the automatic backups and the vault when this machine is lost.\n\n" +
			"It is shown once at a terminal, or written to a new FILE, or with - to standard output. Countersign keeps only its public half.",
		Args: cmdline.AtMostOne("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := p.needInstance(); err != nil {
				return err
			}
			return p.inDatabase(func(s *session) error { return p.makeRecoveryKey(s, replace) })(cmd, args)
		},
	}
	cmd.Flags().BoolVar(&replace, "replace", false, "make a new key although there is one, which then opens only the earlier backups")
	return cmd
}

func (p *program) makeRecoveryKey(s *session, replace bool) error {
	old, has, err := vault.FindRecoveryKey(s.DB)
	if err != nil {
		return err
	}
	if backup.IsPending(string(s.home), old) && !replace {
		return fmt.Errorf("the recovery key is in %s; move that file off this machine", backup.PendingKeyFile(string(s.home)))
	}
	if has && !replace {
		return fmt.Errorf("this home has had a recovery key since %s, which cannot be shown again; if it is lost or got out, give --replace",
			s.Time(old.CreatedAt))
	}
	var deliver func(key string) error
	switch {
	case len(s.Args) == 0 && !onScreen():
		return errors.New("there is no terminal to show the key on; name a new FILE for it, or - for standard output")
	case len(s.Args) == 0:
		deliver = p.showRecoveryKey
	case s.Args[0] == "-":
		deliver = func(key string) error {
			_, err := io.WriteString(p.out, backup.KeyText(string(s.home), key))
			return err
		}
	default:
		file, err := filepath.Abs(s.Args[0])
		if err != nil {
			return err
		}
		if within, err := filepath.Rel(string(s.home), file); err == nil && filepath.IsLocal(within) {
			return errors.New("a key in the home is lost with it, and opens every secret for whoever copies it; name a file somewhere else")
		}
		deliver = func(key string) error { return p.writeRecoveryKey(file, s.home, key) }
	}
	if err := s.Vault.NewRecoveryKey(s.Ctx, operator, deliver); err != nil {
		return err
	}
	if has {
		fmt.Fprintln(p.log, "Earlier backups open only with the earlier key. If that got out, run `countersign secret rotate` too.")
	}
	if c, err := config.Load(s.home, s.plugins); err == nil && c.Backup.Passphrase != "" {
		slog.Warn("while [backup] has a passphrase, only that opens the automatic backups; this key opens the vault")
	}
	return nil
}

// handOverRecoveryKey gives a home its first recovery key. Output that no person is watching
// may end up in a log, so the key then waits in a file, and the service asks people to move that.
func (p *program) handOverRecoveryKey(cmd *cobra.Command, unattended bool) {
	err := p.inHome(func(s *session) error {
		s.unattended = unattended
		if _, has, err := vault.FindRecoveryKey(s.DB); err != nil || has || s.app.Config().Backup.Passphrase != "" {
			return err
		}
		if onScreen() {
			return s.Vault.NewRecoveryKey(s.Ctx, operator, p.showRecoveryKey)
		}
		return s.Vault.NewRecoveryKey(s.Ctx, operator, func(key string) error {
			return p.writeRecoveryKey(backup.PendingKeyFile(string(s.home)), s.home, key)
		})
	})(cmd, nil)
	// The home works without one, and the service keeps asking for it.
	if err != nil {
		slog.Warn("no recovery key for the backups was made; run `countersign secret recovery-key`", "error", err)
	}
}

func (p *program) showRecoveryKey(key string) error {
	_, err := fmt.Fprintf(p.out, "\nThis is the recovery key. Save it now, away from this machine, such as in a password manager:\n\n    %s\n\n"+
		"%s It is not shown again.\n", key, recoveryKeyPurpose)
	return err
}

func (p *program) writeRecoveryKey(file string, home config.Home, key string) error {
	switch err := backup.WriteKey(file, string(home), key); {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w, as this runs as the home's owner; give - in place of the file, and redirect the output", err)
	case err != nil:
		return err
	}
	fmt.Fprintf(p.log, "The recovery key is in %s. Move that file off this machine.\n%s\n", file, recoveryKeyPurpose)
	return nil
}

// onScreen reports whether a person is at the terminal, and sees standard output there.
func onScreen() bool { return atTerminal() && term.IsTerminal(int(os.Stdout.Fd())) }
