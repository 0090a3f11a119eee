package cli

import (
	"log/slog"
	"slices"

	"github.com/spf13/cobra"

	"countersign/engine/module/cmdline"
	"countersign/store/vault"
)

func (p *program) slotCommand() *cobra.Command {
	const choices = "keyring, systemd, passphrase or file"
	return cmdline.Group("slot", "Choose where the master key is held",
		cmdline.WithJSON(&cobra.Command{Use: "list", Short: "List the slots", Args: cmdline.Exactly(), RunE: p.inVault((*session).listSlots)}),
		takingValue(&cobra.Command{Use: "add SLOT", Short: "Put the master key in a slot: " + choices, Args: cmdline.AtLeast("SLOT"), RunE: p.inVault((*session).addSlot)}),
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
	var passphrase string
	if err == nil && slot == vault.Passphrase {
		passphrase, err = readPassphrase("New recovery passphrase", func(string) error { return nil }) // the vault checks it
	}
	if err != nil {
		return err
	}
	if err := s.Vault.AddSlot(s.Ctx, operator, slot, passphrase); err != nil {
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
	if err := s.Vault.RemoveSlot(s.Ctx, operator, slot); err != nil {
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
	if err := s.Vault.RotateKey(s.Ctx, operator); err != nil {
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
