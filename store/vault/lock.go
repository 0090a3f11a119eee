package vault

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"countersign/store"
	"countersign/store/refusal"
)

const lockWait = 15 * time.Second

// locked runs change while no other process changes the vault.
func (v *Vault) locked(ctx context.Context, change func() error) error {
	path := filepath.Join(v.options.Home, "vault.lock")
	lock, err := store.LockWithin(ctx, path, lockWait)
	if errors.Is(err, store.ErrLocked) {
		return refusal.Errorf("another command is changing the vault; try again when it has finished")
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := errors.Join(v.giveToOwner(path), v.sweep()); err != nil {
		return err
	}
	return change()
}
