package vault

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"filippo.io/age"

	"countersign/store"
	"countersign/store/audit"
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

// The purposes of the rows in vault_recipients.
const (
	forRecovery = "recovery"
	forService  = "service"
)

// RecoveryKeySlot stands for the recovery key where a [Slot] says what opened the vault. It cannot be added or removed as one.
const RecoveryKeySlot Slot = "recovery key"

// A RecoveryKey is the public half of the key that the operator keeps away from the
// machine. The secret half opens the vault, and is stored nowhere.
type RecoveryKey struct {
	Recipient string
	CreatedAt time.Time
}

// FindRecoveryKey returns the home's recovery key, if it has one.
func FindRecoveryKey(q store.Querier) (RecoveryKey, bool, error) {
	return store.Maybe(q, func(k *RecoveryKey) []any { return []any{&k.Recipient, &k.CreatedAt} },
		`SELECT recipient, created_at FROM vault_recipients WHERE purpose = ?`, forRecovery)
}

// NewRecoveryKey makes a recovery key, which replaces the earlier one only once deliver has
// taken it. It needs no vault, but one that exists must open.
func (v *Vault) NewRecoveryKey(ctx context.Context, by audit.Actor, deliver func(key string) error) error {
	key, err := v.newKey()
	if err != nil {
		return err
	}
	public := RecoveryKey{Recipient: key.Recipient().String(), CreatedAt: time.Now()}
	return v.setRecoveryKey(ctx, by, public, func() error { return deliver(key.String()) })
}

// KeepRecoveryKey makes a restored vault open with the recovery key of the home that it replaces.
func (v *Vault) KeepRecoveryKey(ctx context.Context, by audit.Actor, k RecoveryKey) error {
	return v.setRecoveryKey(ctx, by, k, func() error { return nil })
}

func (v *Vault) setRecoveryKey(ctx context.Context, by audit.Actor, k RecoveryKey, deliver func() error) error {
	return v.locked(ctx, func() error {
		var sealed []byte
		master, _, err := v.open(ctx)
		if err == nil {
			sealed, err = sealTo(k.Recipient, master)
		}
		if err != nil && !errors.Is(err, errNoVault) {
			return err
		}
		if err := deliver(); err != nil {
			return err
		}
		// The key is in the operator's hands by now, so an interrupt must not leave it useless.
		return v.write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
			err := tx.Exec(`INSERT OR REPLACE INTO vault_recipients VALUES (?, ?, ?, ?)`, forRecovery, k.Recipient, sealed, k.CreatedAt)
			if err != nil {
				return err
			}
			return audit.Append(tx, by, "vault.recovery_key_set", k.Recipient, nil)
		})
	})
}

// ForgetRecoveryKey removes the recovery key. It is for a key whose secret half nobody has.
func ForgetRecoveryKey(tx *store.Tx) error {
	return tx.Exec(`DELETE FROM vault_recipients WHERE purpose = ?`, forRecovery)
}

// Follow lets the running service open a master key that another process makes later. systemd and a person
// hand over the key only at the start, so a rotation would otherwise lock the service out. It registers a
// recipient whose secret half is kept only in memory.
func (v *Vault) Follow(ctx context.Context) error {
	key, err := v.newKey()
	if err != nil {
		return err
	}
	v.follower.Store(key)
	return v.db.Write(ctx, func(tx *store.Tx) error {
		return tx.Exec(`INSERT OR REPLACE INTO vault_recipients VALUES (?, ?, NULL, ?)`, forService, key.Recipient().String(), tx.Now)
	})
}

// openWith returns the master key that is sealed to a recipient.
func (v *Vault) openWith(own *age.X25519Identity, h header) (*age.X25519Identity, error) {
	sealed, found, err := store.Maybe(v.db, store.Column[[]byte],
		`SELECT sealed FROM vault_recipients WHERE recipient = ? AND sealed IS NOT NULL`, own.Recipient().String())
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, refusal.Errorf("that is not this vault's recovery key")
	}
	held, err := unseal(sealed, own)
	if err != nil {
		return nil, err
	}
	return currentKeyIn(held, h)
}

// sealToRecipients encrypts the master key to every recipient. Each transaction that changes the master
// key must call it.
func sealToRecipients(tx *store.Tx, master *age.X25519Identity) error {
	recipients, err := store.Values[string](tx, `SELECT recipient FROM vault_recipients`)
	if err != nil {
		return err
	}
	for _, recipient := range recipients {
		sealed, err := sealTo(recipient, master)
		if err != nil {
			return err
		}
		if err := tx.Exec(`UPDATE vault_recipients SET sealed = ? WHERE recipient = ?`, sealed, recipient); err != nil {
			return err
		}
	}
	return nil
}

func sealTo(recipient string, master *age.X25519Identity) ([]byte, error) {
	to, err := age.ParseX25519Recipient(recipient)
	if err != nil {
		return nil, err
	}
	return seal(master.String(), to)
}
