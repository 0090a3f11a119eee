package vault

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"

	"filippo.io/age"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/words"
)

// ErrNoKey is returned by [Vault.Adopt] if nothing at hand gives the master key.
var ErrNoKey = errors.New("nothing gives the vault's master key")

// IsSlotFile reports whether a file at the top of a home may hold a master key.
func IsSlotFile(name string) bool {
	name = strings.TrimPrefix(name, ".")
	return strings.HasPrefix(name, keyFileName) || strings.HasPrefix(name, credentialFileName)
}

// Export returns the master key, or "" without a vault. It must only be stored under a passphrase.
func (v *Vault) Export(ctx context.Context) (string, error) {
	key, _, err := v.open(ctx)
	if errors.Is(err, errNoVault) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return key.String(), nil
}

// RecoveryKey returns a public age key, and its secret half sealed under the recovery
// passphrase. Without that passphrase, both are empty.
func RecoveryKey(q store.Querier) (recipient string, sealed []byte, err error) {
	r, _, err := loadRecovery(q)
	return r.Recipient, r.Identity, err
}

// Adopt gives a vault that came from a backup a slot on this machine, in place of those
// that it had, and returns it; without a vault that is "".
//
// The master key is among the exported ones, or else in a slot of the former home. It goes
// to the backend that was asked for, else to a slot like the one that gave it, else to the
// keyring. Where there is no keyring, the passphrase becomes the recovery passphrase.
func (v *Vault) Adopt(ctx context.Context, by audit.Stamp, exported, formerHome, passphrase string) (Slot, error) {
	h, exists, err := loadHeader(v.db)
	if err != nil || !exists {
		return "", err
	}
	slot, err := v.firstSlot()
	if err != nil {
		return "", err
	}
	key, from, err := v.findKey(ctx, h, exported, formerHome)
	if err != nil {
		return "", err
	}
	v.db.Secrets.Add(key.String())
	asked := cmp.Or(string(v.options.Backend), os.Getenv("COUNTERSIGN_SECRET_BACKEND")) != ""
	if !asked && (from == File || from == Systemd) {
		slot = from
	}
	// The keyring's entry under the old id may be a living home's, with a newer key.
	h.id = strings.ToLower(rand.Text())
	var data recovery
	switch err = v.fillSlot(ctx, slot, h, key.String()); {
	case err == nil:
	case asked || passphrase == "" && from != Passphrase:
		err = words.Refuse("the master key cannot be put in the %s slot: %v. %s", slot, err, otherBackends(slot))
	case from == Passphrase:
		slot = Passphrase
		data, _, err = loadRecovery(v.db)
	default:
		slot = Passphrase
		data, err = newRecovery(passphrase, key)
	}
	if err != nil {
		return "", err
	}
	v.remember(key)
	return slot, v.write(ctx, func(tx *store.Tx) error {
		return errors.Join(
			tx.Exec(`UPDATE vault SET id = ?`, h.id),
			tx.Exec(`DELETE FROM vault_slots WHERE kind != ?`, Passphrase),
			tx.Exec(`INSERT OR REPLACE INTO vault_slots VALUES (?, ?)`, slot, store.JSON(data)),
			changed(tx, by, "vault.restored", string(slot), nil))
	})
}

func (v *Vault) findKey(ctx context.Context, h header, exported, formerHome string) (*age.X25519Identity, Slot, error) {
	if key, err := keyAmong(exported, h); err == nil {
		return key, "", nil
	}
	slots, err := Slots(v.db)
	former := New(v.db, Options{Home: formerHome, Passphrase: v.options.Passphrase})
	for _, slot := range slots {
		if key, err := former.openSlot(ctx, slot, h); err == nil {
			return key, slot, nil
		}
	}
	return nil, "", cmp.Or(err, ctx.Err(), ErrNoKey)
}
