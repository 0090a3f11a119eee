package backup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"

	"countersign/store/text"
	"countersign/store/vault"
)

const maxKeyFileBytes = 16 << 10

// PendingKeyFile is where a new recovery key waits if there was no terminal to show it on.
func PendingKeyFile(home string) string { return filepath.Join(home, pendingKeyName) }

// IsPending reports whether that file holds this key, and not an earlier one.
func IsPending(home string, key vault.RecoveryKey) bool {
	pending, err := readKey(PendingKeyFile(home))
	return err == nil && pending.Recipient().String() == key.Recipient
}

// KeyText returns a recovery key's file, in the form that the age program reads too.
func KeyText(home, key string) string {
	return fmt.Sprintf("# The recovery key of the Countersign home %q. Keep it away from that machine.\n"+
		"# countersign restore --key THIS-FILE BACKUP\n%s\n", home, key)
}

// WriteKey puts a recovery key in a new, private file, which is on disk before it returns.
func WriteKey(path, home, key string) error {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and is not overwritten; move it away, or name a new file", path)
	}
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err = f.WriteString(KeyText(home, key)); err == nil {
		err = f.Sync()
	}
	if err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// ReadKeys returns the key in the named file, if one is named, and those that lie in the home.
func ReadKeys(home, named string) (keys []*age.X25519Identity, err error) {
	if named != "" {
		key, err := readKey(named)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	for _, name := range []string{keyName, pendingKeyName} {
		// One that is damaged must not keep another key or a passphrase from being tried.
		if key, err := readKey(filepath.Join(home, name)); err == nil {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// readKey takes the first word that is a key, as the file may be a note into which it was pasted.
func readKey(path string) (*age.X25519Identity, error) {
	text, err := text.ReadFile(path, maxKeyFileBytes)
	if err != nil {
		return nil, err
	}
	for word := range strings.FieldsSeq(text) {
		if key, err := age.ParseX25519Identity(word); err == nil {
			return key, nil
		}
	}
	return nil, fmt.Errorf("%s holds no whole key, which is one word that starts with AGE-SECRET-KEY-1; put the right file there, or move this one away", path)
}
