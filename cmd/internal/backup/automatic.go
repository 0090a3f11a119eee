package backup

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"filippo.io/age"

	"countersign/cmd/internal/backup/archive"
	"countersign/store"
	"countersign/store/vault"
)

const automaticName = "auto-20060102-150405.age"

// automatic makes one backup with nobody present. Older ones go only once it is verified.
func (s Source) automatic(ctx context.Context, c Config) (r Receipt, err error) {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return r, err
	}
	if err := s.remove(s.named(func(name string) bool {
		return strings.HasPrefix(name, ".auto-") && strings.HasSuffix(name, ".partial")
	})); err != nil {
		return r, err
	}
	name := time.Now().UTC().Format(automaticName)
	r.File = filepath.Join(s.Dir, name)
	if c.Passphrase != "" {
		defer debug.FreeOSMemory() // scrypt's 256 MiB
		r, err = s.Backup(ctx, r.File, string(c.Passphrase), nil)
	} else {
		r, err = s.withoutPassphrase(ctx, r)
	}
	if err != nil {
		return r, err
	}
	// Names after this one are from before the clock was set back, and so the oldest.
	others := slices.DeleteFunc(s.kept(), func(other string) bool { return other == name })
	later, _ := slices.BinarySearch(others, name)
	others = slices.Concat(others[later:], others[:later])
	if err := sortAsMade(s.DB, others); err != nil {
		return r, err
	}
	return r, s.remove(others[:max(0, len(others)-c.Keep+1)])
}

// withoutPassphrase leaves the master key out, as backup.key lies in clear beside the database.
// The database has it sealed to the recovery key and the recovery passphrase.
func (s Source) withoutPassphrase(ctx context.Context, r Receipt) (Receipt, error) {
	own, err := s.ownKey()
	if err != nil {
		return r, err
	}
	if r.opensWith, err = s.wayIn(); err != nil {
		return r, err
	}
	_, sealed, err := vault.PassphraseKey(s.DB)
	if err != nil {
		return r, err
	}
	lock := archive.Lock{Recipients: append(strings.Fields(r.opensWith), own.Recipient().String()), Sealed: sealed}
	return s.write(ctx, r, lock, nil, func() (string, error) { return "", nil })
}

// wayIn returns the public halves of the recovery key and the recovery passphrase, or "" without either.
func (s Source) wayIn() (string, error) {
	key, _, err := vault.FindRecoveryKey(s.DB)
	if err != nil {
		return "", err
	}
	passphrase, _, err := vault.PassphraseKey(s.DB)
	return strings.TrimSpace(key.Recipient + " " + passphrase), err
}

func (s Source) ownKey() (*age.X25519Identity, error) {
	path := filepath.Join(s.Home, keyName)
	key, err := readKey(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	if key, err = age.GenerateX25519Identity(); err != nil {
		return nil, err
	}
	return key, store.WriteFile(path, []byte(key.String()+"\n"))
}

// kept returns the names of the automatic backups, oldest first.
func (s Source) kept() []string { return s.named(isAutomatic) }

func isAutomatic(name string) bool {
	_, err := time.Parse(automaticName, name)
	return err == nil
}

func (s Source) named(wanted func(string) bool) (names []string) {
	entries, _ := os.ReadDir(s.Dir) // a folder that cannot be read holds no backup that counts
	for _, entry := range entries {
		if wanted(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}

func (s Source) remove(names []string) (err error) {
	for _, name := range names {
		err = errors.Join(err, os.Remove(filepath.Join(s.Dir, name)))
	}
	return err
}
