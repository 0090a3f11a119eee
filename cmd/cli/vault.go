package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	_ "time/tzdata" // for machines without zone files, whichever main is built

	"github.com/spf13/cobra"

	"countersign/cmd/internal/app"
	"countersign/cmd/internal/backup"
	"countersign/engine/module/cmdline"
	"countersign/store/vault"
)

func (p *program) slotCommand() *cobra.Command {
	return cmdline.Group("slot", "Choose where the master key is held",
		cmdline.WithJSON(&cobra.Command{Use: "list", Short: "List the slots", Args: cmdline.Exactly(), RunE: p.inVault((*session).listSlots)}),
		takingValue(&cobra.Command{Use: "add SLOT", Short: "Put the master key in a slot: keyring, systemd, passphrase or file", Args: cmdline.AtLeast("SLOT"), RunE: p.inVault((*session).addSlot)}),
		&cobra.Command{Use: "rm SLOT", Short: "Take the master key out of a slot, if another opens", Args: cmdline.Exactly("SLOT"), RunE: p.inVault((*session).removeSlot)})
}

func (s *session) listSlots() error {
	type row struct {
		Slot  vault.Slot `json:"slot"`
		Where string     `json:"where"`
	}
	slots, err := vault.Slots(s.DB)
	if err != nil {
		return err
	}
	where := map[vault.Slot]string{
		vault.Systemd: s.Vault.CredentialFile(), vault.File: s.Vault.KeyFile(),
		vault.Keyring: "the login keyring", vault.Passphrase: "the database, under the recovery passphrase",
	}
	var rows []row
	for _, slot := range slots {
		rows = append(rows, row{slot, where[slot]})
	}
	s.adviseOnSlots()
	return cmdline.PrintRows(s.Printer, rows, "There is no vault yet.", "SLOT WHERE", func(r row) []any { return []any{r.Slot, r.Where} })
}

func (s *session) addSlot() error {
	slot, err := vault.ParseSlot(s.Args[0])
	if err != nil {
		return err
	}
	var passphrase string
	if slot == vault.Passphrase {
		acceptAny := func(string) error { return nil } // the vault checks it
		if passphrase, err = readPassphrase("New recovery passphrase", acceptAny); err != nil {
			return err
		}
	}
	if err := s.Vault.AddSlot(s.Ctx, app.Operator, slot, passphrase); err != nil {
		return err
	}
	s.adviseOnSlots()
	return s.Printf("The %s slot holds the master key.", slot)
}

func (s *session) removeSlot() error {
	slot, err := vault.ParseSlot(s.Args[0])
	if err != nil {
		return err
	}
	if err := s.Vault.RemoveSlot(s.Ctx, app.Operator, slot); err != nil {
		return err
	}
	left, err := vault.Slots(s.DB)
	switch {
	case err != nil:
		return err
	case len(left) == 0:
		return s.Printf("Removed the %s slot, and with it the empty vault. The next `countersign secret set` makes a new one.", slot)
	case slices.Equal(left, []vault.Slot{vault.Passphrase}):
		slog.Warn("only the passphrase is left, so the service needs it at every start")
	case slot == vault.Systemd:
		slog.Warn("if you gave the service's unit a LoadCredentialEncrypted line of your own, take that out")
	}
	return s.Printf("Removed the %s slot. Copies made earlier still hold the key, until `countersign secret rotate` replaces it.", slot)
}

func (s *session) rotateMasterKey() error {
	if err := s.Vault.RotateKey(s.Ctx, app.Operator); err != nil {
		return err
	}
	return s.Printf("Every secret is encrypted under a new master key. Their values are unchanged, and earlier backups still open.")
}

// adviseOnSlots says what is left to do once the vault has its slots.
func (s *session) adviseOnSlots() {
	if slots, _ := vault.Slots(s.DB); slices.Contains(slots, vault.Systemd) { // advice is not worth an error
		slog.Info("the packaged units load the key; a unit of your own needs this line under [Service]: LoadCredentialEncrypted=master-key:" + s.Vault.CredentialFile())
	}
	for _, w := range s.Vault.Warnings() {
		if w.Check == "vault:recovery" {
			slog.Warn(w.Detail + " " + w.Remedy)
		}
	}
}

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
			return p.inDatabase(func(s *session) error { return s.makeRecoveryKey(replace) })(cmd, args)
		},
	}
	cmd.Flags().BoolVar(&replace, "replace", false, "make a new key although there is one, which then opens only the earlier backups")
	return cmd
}

func (s *session) makeRecoveryKey(replace bool) error {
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
		deliver = s.showRecoveryKey
	case s.Args[0] == "-":
		deliver = func(key string) error {
			_, err := io.WriteString(s.out, backup.KeyText(string(s.home), key))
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
		deliver = func(key string) error { return s.writeRecoveryKey(file, key) }
	}
	if err := s.Vault.NewRecoveryKey(s.Ctx, app.Operator, deliver); err != nil {
		return err
	}
	if has {
		fmt.Fprintln(s.log, "Earlier backups open only with the earlier key. If that got out, run `countersign secret rotate` too.")
	}
	if c, err := s.loadConfig(); err == nil && c.Backup.Passphrase != "" {
		slog.Warn("while [backup] has a passphrase, only that opens the automatic backups; this key opens the vault")
	}
	return nil
}

// handOverRecoveryKey gives a home its first recovery key. Without a terminal, output may end up
// in a log, so the key goes into a file in the home, and the service asks people to move that away.
func (p *program) handOverRecoveryKey(cmd *cobra.Command, unattended bool) {
	err := p.inHome(func(s *session) error {
		s.unattended = unattended
		_, has, err := vault.FindRecoveryKey(s.DB)
		if err != nil {
			return err
		}
		if has || s.app.Config().Backup.Passphrase != "" {
			return nil
		}
		if onScreen() {
			return s.Vault.NewRecoveryKey(s.Ctx, app.Operator, p.showRecoveryKey)
		}
		return s.Vault.NewRecoveryKey(s.Ctx, app.Operator, func(key string) error {
			return p.writeRecoveryKey(backup.PendingKeyFile(string(s.home)), key)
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

func (p *program) writeRecoveryKey(file, key string) error {
	switch err := backup.WriteKey(file, string(p.home), key); {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w, as this runs as the home's owner; give - in place of the file, and redirect the output", err)
	case err != nil:
		return err
	}
	fmt.Fprintf(p.log, "The recovery key is in %s. Move that file off this machine.\n%s\n", file, recoveryKeyPurpose)
	return nil
}
