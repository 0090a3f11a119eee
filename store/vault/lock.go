package vault

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"time"

	"countersign/store"
	"countersign/store/words"
)

const (
	lockWait = 15 * time.Second
	lockPoll = 20 * time.Millisecond
)

// locked runs change while no other process changes the vault.
func (v *Vault) locked(ctx context.Context, change func() error) error {
	waiting, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	path := filepath.Join(v.options.Home, "vault.lock")
	for {
		lock, err := store.Lock(path)
		if err == nil {
			defer lock.Close()
			if err := errors.Join(v.giveToOwner(path), v.sweep()); err != nil {
				return err
			}
			return change()
		}
		if !errors.Is(err, store.ErrLocked) {
			return err
		}
		if !store.Sleep(waiting, lockPoll) {
			return cmp.Or(ctx.Err(), words.Refuse("another command is changing the vault; try again when it has finished"))
		}
	}
}
