package vault

import (
	"context"
	"fmt"

	"filippo.io/age"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
)

// RotateKey encrypts every secret under a new master key. The slots get it first and keep
// the old one under it, so a crash at any point leaves a vault that opens.
func (v *Vault) RotateKey(ctx context.Context, by audit.Actor) error {
	return v.locked(ctx, func() error {
		old, h, err := v.open(ctx)
		if err != nil {
			return err
		}
		key, err := v.newKey()
		if err != nil {
			return err
		}
		earlier, err := v.keysInSlots(ctx, h)
		if err != nil {
			return err
		}
		content, err := packKeys(key, append([]string{old.String()}, earlier...))
		if err != nil {
			return err
		}
		if err := v.fillAll(ctx, h, content); err != nil {
			return refusal.Errorf("the master key is unchanged: %v; mend or remove that slot", err)
		}
		err = v.write(ctx, func(tx *store.Tx) error {
			if err := reseal(tx, old, key); err != nil {
				return err
			}
			if err := sealToRecipients(tx, key); err != nil {
				return err
			}
			if err := tx.Exec(`UPDATE vault SET recipient = ?`, key.Recipient().String()); err != nil {
				return err
			}
			return recordChange(tx, by, "vault.rotated", "", nil)
		})
		if err != nil {
			return err
		}
		v.remember(key)
		return nil
	})
}

func (v *Vault) fillAll(ctx context.Context, h header, keys string) error {
	slots, err := Slots(v.db)
	if err != nil {
		return err
	}
	for _, slot := range slots {
		if slot == Passphrase {
			continue
		}
		if err := v.refillSlot(ctx, slot, h, keys); err != nil {
			return fmt.Errorf("the %s slot cannot be written: %w", slot, err)
		}
	}
	return nil
}

func reseal(tx *store.Tx, old, key *age.X25519Identity) error {
	all, err := List(tx)
	if err != nil {
		return err
	}
	for _, s := range all {
		value, err := unseal(s.sealed, old)
		if err == nil {
			s.sealed, err = seal(value, key.Recipient())
		}
		if err == nil {
			err = tx.Exec(`UPDATE secrets SET sealed = ? WHERE name = ?`, s.sealed, s.Name)
		}
		if err != nil {
			return fmt.Errorf("the master key is unchanged, as the secret %s is damaged; set it again or remove it: %w", s.Name, err)
		}
	}
	r, has, err := loadRecovery(tx)
	if err != nil || !has {
		return err
	}
	if r, err = r.holding(key); err != nil {
		return err
	}
	return tx.Exec(`UPDATE vault_slots SET data = ? WHERE kind = ?`, store.JSON(r), Passphrase)
}
