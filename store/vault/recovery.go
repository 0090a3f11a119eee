package vault

import (
	"errors"
	"os"
	"strings"
	"unicode/utf8"

	"filippo.io/age"

	"countersign/store"
	"countersign/store/refusal"
)

// minPassphrase is in characters.
const minPassphrase = 10

// scryptWork is the logarithm of a guess's cost, which is 256 MiB of memory.
var scryptWork = 18

// A recovery is the passphrase slot. The passphrase guards a key of its own, to which
// the master key is sealed, so that the master key can be rotated without it.
type recovery struct {
	Identity  []byte `json:"identity,omitempty"`
	Recipient string `json:"recipient,omitempty"`
	Master    []byte `json:"master,omitempty"`
}

func newRecovery(passphrase string, master *age.X25519Identity) (r recovery, err error) {
	if utf8.RuneCountInString(passphrase) < minPassphrase {
		return r, refusal.Errorf("the passphrase needs at least %d characters", minPassphrase)
	}
	own, err := age.GenerateX25519Identity()
	if err != nil {
		return r, err
	}
	guard, err := age.NewScryptRecipient(passphrase)
	if err != nil {
		return r, err
	}
	guard.SetWorkFactor(scryptWork)
	r.Recipient = own.Recipient().String()
	if r.Identity, err = seal(own.String(), guard); err != nil {
		return r, err
	}
	return r.holding(master)
}

func (r recovery) holding(master *age.X25519Identity) (_ recovery, err error) {
	r.Master, err = sealTo(r.Recipient, master)
	return r, err
}

func loadRecovery(q store.Querier) (recovery, bool, error) {
	return store.Maybe(q, func(r *recovery) []any { return []any{store.JSON(r)} }, `SELECT data FROM vault_slots WHERE kind = ?`, Passphrase)
}

// readRecovery asks a person, who may answer with the passphrase or the recovery key.
func (v *Vault) readRecovery(h header) (string, error) {
	r, hasPassphrase, err := loadRecovery(v.db)
	passphrase := os.Getenv("COUNTERSIGN_PASSPHRASE")
	if err == nil && passphrase == "" && v.options.Passphrase != nil {
		passphrase, err = v.options.Passphrase()
	}
	if err != nil {
		return "", err
	}
	if own, err := age.ParseX25519Identity(strings.TrimSpace(passphrase)); err == nil {
		master, err := v.openWith(own, h)
		if err == nil {
			return master.String(), nil
		}
		// Otherwise it may be a passphrase that looks like a key.
		if !hasPassphrase {
			return "", err
		}
	}
	switch {
	case !hasPassphrase:
		return "", errors.New("it was not given")
	case passphrase == "":
		return "", errors.New("no passphrase was given")
	}
	guard, err := age.NewScryptIdentity(passphrase)
	if err != nil {
		return "", err
	}
	text, err := unseal(r.Identity, guard)
	if err != nil {
		return "", errors.New("the passphrase is wrong")
	}
	own, err := age.ParseX25519Identity(text)
	if err != nil {
		return "", err
	}
	return unseal(r.Master, own)
}
