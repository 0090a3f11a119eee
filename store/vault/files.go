package vault

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"countersign/store"
	"countersign/store/refusal"
)

const (
	keyFileName        = "master.key"
	credentialFileName = "master-key.cred"
	// strayMark follows the name of a file that was set aside.
	strayMark = ".old-"
)

// KeyFile returns the path of the file slot.
func (v *Vault) KeyFile() string { return filepath.Join(v.options.Home, keyFileName) }

// CredentialFile returns the path of the systemd slot's encrypted credential.
func (v *Vault) CredentialFile() string { return filepath.Join(v.options.Home, credentialFileName) }

// keepStrayKey sets aside a slot's file that holds some other key, as the database that
// it belongs to may turn up.
func (v *Vault) keepStrayKey(ctx context.Context, slot Slot, h header) error {
	path, isFile := map[Slot]string{File: v.KeyFile(), Systemd: v.CredentialFile()}[slot]
	if _, err := os.Lstat(path); !isFile || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	held, err := v.readSlot(ctx, slot, h)
	if err == nil {
		_, err = currentKeyIn(held, h)
	}
	listed, listErr := store.Value[bool](v.db, `SELECT count(*) FROM vault_slots WHERE kind = ?`, slot)
	if listErr != nil {
		return listErr
	}
	// A listed slot that cannot be read from here is no sign of another key.
	if err == nil || listed && !errors.Is(err, errOtherKey) {
		return nil
	}
	v.beforeChange()
	return os.Rename(path, path+strayMark+strings.ToLower(rand.Text()[:8]))
}

// removeTempFiles removes what a killed [store.WriteFile] left behind. The caller holds the lock.
func (v *Vault) removeTempFiles() error {
	var errs []error
	for _, name := range []string{keyFileName, credentialFileName} {
		for _, path := range v.filesWithPrefix("." + name + ".") {
			errs = append(errs, os.Remove(path))
		}
	}
	return errors.Join(errs...)
}

func (v *Vault) filesWithPrefix(prefix string) []string {
	entries, _ := os.ReadDir(v.options.Home) // a home that cannot be read fails elsewhere
	var paths []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			paths = append(paths, filepath.Join(v.options.Home, entry.Name()))
		}
	}
	return paths
}

func (v *Vault) writeFile(path, text string) error {
	if err := store.WriteFile(path, []byte(text)); err != nil {
		return err
	}
	return v.chownToHomeOwner(path)
}

// chownToHomeOwner gives a file that root has made to the home's owner, who could otherwise not read it.
// Commands run as root for the systemd slot.
func (v *Vault) chownToHomeOwner(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	home, err := os.Stat(v.options.Home)
	if err != nil {
		return err
	}
	if owner, ok := home.Sys().(*syscall.Stat_t); ok && owner.Uid != 0 {
		return os.Lchown(path, int(owner.Uid), int(owner.Gid))
	}
	return nil
}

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
	if err := v.chownToHomeOwner(path); err != nil {
		return err
	}
	if err := v.removeTempFiles(); err != nil {
		return err
	}
	return change()
}
