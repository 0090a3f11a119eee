package safekeeping

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"filippo.io/age"

	"countersign/cmd/internal/backup"
	"countersign/store"
	"countersign/store/vault"
	"countersign/store/words"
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
	return r, s.remove(others[:max(0, len(others)-c.Keep+1)])
}

// withoutPassphrase leaves the master key out, as backup.key lies in clear beside the database.
func (s Source) withoutPassphrase(ctx context.Context, r Receipt) (Receipt, error) {
	own, err := s.ownKey()
	if err != nil {
		return r, err
	}
	recovery, sealed, err := vault.RecoveryKey(s.DB)
	if err != nil {
		return r, err
	}
	lock := backup.Lock{Recipients: []string{own.Recipient().String()}, Sealed: sealed}
	if recovery != "" {
		lock.Recipients = append(lock.Recipients, recovery)
	}
	return s.write(ctx, r, lock, nil, func() (string, error) { return "", nil })
}

func (s Source) ownKey() (*age.X25519Identity, error) {
	text, err := ReadKey(s.Home, "")
	if err != nil {
		return nil, err
	}
	if text != "" {
		return age.ParseX25519Identity(text)
	}
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, err
	}
	return key, store.WriteFile(filepath.Join(s.Home, keyName), []byte(key.String()+"\n"))
}

// ReadKey returns the key in the named file, or without a name the home's own, if it has one.
func ReadKey(home, named string) (string, error) {
	path := named
	if named == "" {
		path = filepath.Join(home, keyName)
	}
	text, err := words.ReadFile(path, 4<<10)
	if named == "" && errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	text = strings.TrimSpace(text)
	if _, err := age.ParseX25519Identity(text); err != nil {
		return "", fmt.Errorf("%s holds no backup key; put the right file there, or move this one away", path)
	}
	return text, nil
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
