package vault

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"filippo.io/age"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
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

// PassphraseKey returns a public age key, and its secret half sealed under the recovery
// passphrase. Without that passphrase, both are empty.
func PassphraseKey(q store.Querier) (recipient string, sealed []byte, err error) {
	r, _, err := loadRecovery(q)
	return r.Recipient, r.Identity, err
}

// KeySources are where the master key of a restored vault may be.
type KeySources struct {
	// Home is the one that is being replaced, and Replaced the folders into which earlier restores moved its files.
	Home     string
	Replaced []string
	// Exported holds what [Vault.Export] returned.
	Exported string
	// Identities are secret age keys, of which one may be the recovery key.
	Identities []*age.X25519Identity
	// Passphrase is the one that opened the backup, if any did.
	Passphrase string
}

// A foundKey is the master key. If it came from a slot, held is that slot's content.
type foundKey struct {
	key  *age.X25519Identity
	held string
	from Slot
}

// Adopt gives a vault that came from a backup a slot on this machine, in place of those
// that it had, and returns it; without a vault that is "". If no slot works here, it falls
// back on what the person gave, and returns [Passphrase] or [RecoveryKeySlot].
func (v *Vault) Adopt(ctx context.Context, by audit.Actor, sources KeySources) (Slot, error) {
	h, exists, err := loadHeader(v.db)
	if err != nil || !exists {
		return "", err
	}
	had, err := Slots(v.db)
	if err != nil {
		return "", err
	}
	asked, err := v.requestedSlot()
	if err != nil {
		return "", err
	}
	found, err := v.findKey(ctx, h, had, sources)
	if err != nil {
		return "", err
	}
	v.db.Secrets.Add(found.key.String())
	v.remember(found.key)
	content, err := packKeys(found.key, unpackKeys(found.held))
	if err != nil {
		return "", err
	}
	candidates := []Slot{asked}
	if asked == "" {
		candidates = slotsAfterRestore(found.from, had, sources.Home)
	}
	// The vault gets a new id, as a home that is still in use may keep a newer key in the keyring under the old one.
	h.id = strings.ToLower(rand.Text())
	var refused error
	for _, slot := range candidates {
		err := v.fillSlot(ctx, slot, h, content)
		if err == nil {
			return slot, v.replaceSlots(ctx, by, h, slot, recovery{})
		}
		refused = cannotFill(slot, err, otherBackends(slot))
	}
	var data recovery
	switch {
	case asked != "":
		return "", refused
	case found.from == RecoveryKeySlot:
		return RecoveryKeySlot, nil
	case found.from == Passphrase:
		data, _, err = loadRecovery(v.db)
	case sources.Passphrase != "":
		data, err = newRecovery(sources.Passphrase, found.key)
	default:
		return "", refused
	}
	if err != nil {
		return "", err
	}
	return Passphrase, v.replaceSlots(ctx, by, h, Passphrase, data)
}

// slotsAfterRestore returns the slots to try. The plain file is among them only if the operator chose it before.
func slotsAfterRestore(from Slot, had []Slot, home string) []Slot {
	if from == File {
		return []Slot{File}
	}
	var slots []Slot
	if from == Systemd || from != Keyring && (slices.Contains(had, Systemd) || PrefersSystemd(home)) {
		slots = append(slots, Systemd)
	}
	slots = append(slots, Keyring)
	if from == RecoveryKeySlot && slices.Contains(had, File) {
		slots = append(slots, File)
	}
	return slots
}

func (v *Vault) replaceSlots(ctx context.Context, by audit.Actor, h header, slot Slot, data recovery) error {
	return v.write(ctx, func(tx *store.Tx) error {
		if err := tx.Exec(`UPDATE vault SET id = ?`, h.id); err != nil {
			return err
		}
		if err := tx.Exec(`DELETE FROM vault_slots WHERE kind != ?`, Passphrase); err != nil {
			return err
		}
		if err := tx.Exec(`INSERT OR REPLACE INTO vault_slots VALUES (?, ?)`, slot, store.JSON(data)); err != nil {
			return err
		}
		return recordChange(tx, by, "vault.restored", string(slot), nil)
	})
}

// findKey starts with the slots' files, as they also hold the keys of older backups,
// and asks a person last. It tries every kind of slot, as the key may have moved since the backup.
func (v *Vault) findKey(ctx context.Context, h header, had []Slot, sources KeySources) (foundKey, error) {
	if found, ok := findInFiles(ctx, h, sources.Home); ok {
		return found, nil
	}
	if key, err := currentKeyIn(sources.Exported, h); err == nil {
		return foundKey{key: key}, nil
	}
	for _, own := range sources.Identities {
		if key, err := v.openWith(own, h); err == nil {
			return foundKey{key: key, from: RecoveryKeySlot}, nil
		}
	}
	if held, err := v.readSlot(ctx, Keyring, h); err == nil {
		if key, err := currentKeyIn(held, h); err == nil {
			return foundKey{key, held, Keyring}, nil
		}
	}
	for _, dir := range sources.Replaced {
		if found, ok := findInFiles(ctx, h, dir); ok {
			return found, nil
		}
	}
	if slices.Contains(had, Passphrase) {
		if key, err := v.openSlot(ctx, Passphrase, h); err == nil {
			return foundKey{key: key, from: Passphrase}, nil
		}
	}
	if ctx.Err() != nil {
		return foundKey{}, ctx.Err()
	}
	return foundKey{}, ErrNoKey
}

// findInFiles also reads the files that were set aside. A credential's name sorts before the plain file's.
func findInFiles(ctx context.Context, h header, dir string) (foundKey, bool) {
	entries, _ := os.ReadDir(dir) // a folder that cannot be read gives no key
	for _, entry := range entries {
		if !IsSlotFile(entry.Name()) {
			continue
		}
		slot := File
		held, err := text.ReadFile(filepath.Join(dir, entry.Name()), maxSlotBytes)
		if err == nil && strings.Contains(entry.Name(), credentialFileName) {
			slot = Systemd
			held, err = sealRequest{Decrypt: true, Text: held}.send(ctx)
		}
		if err != nil {
			continue
		}
		if key, err := currentKeyIn(held, h); err == nil {
			return foundKey{key, held, slot}, true
		}
	}
	return foundKey{}, false
}
