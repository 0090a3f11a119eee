package app

import (
	"context"
	"errors"
	"slices"

	"filippo.io/age"

	"countersign/cmd/internal/backup"
	"countersign/cmd/internal/config"
	"countersign/store"
	"countersign/store/text"
	"countersign/store/vault"
)

const unattendedAdvice = "To start unattended, run `countersign secret slot add systemd` with sudo, or `… add file`."

// adoptVault gives the restored vault its keys, and returns what the operator must know of them.
func (r *restoring) adoptVault(ctx context.Context, a *App) ([]string, error) {
	home := string(r.Home)
	slot, err := a.Vault.Adopt(ctx, r.by, vault.KeySources{
		Home: home, Replaced: backup.Replaced(home), Exported: r.Note, Identities: r.keys, Passphrase: r.passphrase,
	})
	var advice []string
	switch {
	case errors.Is(err, vault.ErrNoKey):
		r.locked = true
		return nil, nil
	case err != nil:
		return nil, err
	case slot == vault.Passphrase:
		advice = []string{"There is no keyring here, so only the passphrase that you gave opens the vault, and the service needs it at every start. " +
			unattendedAdvice}
	case slot == vault.RecoveryKeySlot:
		advice = []string{"No slot works here, so only the recovery key opens the vault, and the service needs it at every start. " + unattendedAdvice}
	case slot != "":
		advice = []string{"The master key is in the " + string(slot) + " slot."}
	}
	more, err := r.chooseRecoveryKey(ctx, a)
	return append(advice, more...), err
}

// chooseRecoveryKey makes sure that later backups open with a key that the operator still
// has: the replaced home's, as it may be newer, or else the backup's.
func (r *restoring) chooseRecoveryKey(ctx context.Context, a *App) ([]string, error) {
	key, has, err := vault.FindRecoveryKey(a.DB)
	if err != nil {
		return nil, err
	}
	current, found := r.replacedRecoveryKey()
	atHand := slices.ContainsFunc(r.keys, func(k *age.X25519Identity) bool { return k.Recipient().String() == key.Recipient })
	switch {
	case found && current.Recipient != key.Recipient:
		key, err = current, a.Vault.KeepRecoveryKey(ctx, r.by, current)
	case found, atHand:
	case !has:
		return nil, nil // the service asks for one
	default:
		if err := a.DB.Write(ctx, backup.ForgetUnsavedKey); err != nil {
			return nil, err
		}
		if _, has, err = vault.FindRecoveryKey(a.DB); !has {
			return nil, err
		}
	}
	return []string{"The recovery key is the one made on " + text.Time(key.CreatedAt, a.Config().Instance.Zone) +
		". If you no longer have it, run `countersign secret recovery-key --replace`."}, err
}

// replacedRecoveryKey returns the recovery key of the home that is being replaced. It finds none
// if that home's database is missing or damaged, as it often is before a restore.
func (r *restoring) replacedRecoveryKey() (vault.RecoveryKey, bool) {
	homes := []string{string(r.Home)}
	if backup.CheckWhole(homes[0]) != nil {
		homes = append(homes, backup.Replaced(homes[0])...) // an attempt that was cut off has moved it
	}
	for _, home := range homes {
		db, err := store.OpenReadOnly(config.Home(home).Database(), r.Secrets)
		if err != nil {
			continue
		}
		key, found, err := vault.FindRecoveryKey(db)
		return key, errors.Join(err, db.Close()) == nil && found
	}
	return vault.RecoveryKey{}, false
}
