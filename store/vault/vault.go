// Package vault keeps secrets and logins in the database, encrypted with age under one master key.
//
// The master key is held in slots, each of which opens the vault by itself. If none
// opens, that is an error with a remedy: a second key is never made. The key is written
// in clear only to the file slot, which must be asked for. A home that stores no secret
// has no vault. A change may be killed at any point, and leaves a vault that opens.
//
// This package is not part of the promised API and may change.
package vault

import (
	"bytes"
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"filippo.io/age"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
)

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

// Options say where a vault's slots are.
type Options struct {
	// Home is the folder of the slots' files and of the lock.
	Home string
	// Backend is the slot that a new vault gets. Empty means COUNTERSIGN_SECRET_BACKEND, else
	// systemd where [PrefersSystemd], else the keyring.
	Backend Slot
	// Passphrase asks a person for the recovery passphrase or key. It may be nil.
	// COUNTERSIGN_PASSPHRASE is used instead if it is set.
	Passphrase func() (string, error)
}

// A Vault opens its master key when it is first needed. It is safe for concurrent use.
type Vault struct {
	db      *store.DB
	options Options

	// keyLock guards key, and is held while a slot is being opened. A context can stop waiting for it.
	keyLock chan struct{}
	key     *age.X25519Identity
	// follower is set by [Vault.Follow].
	follower atomic.Pointer[age.X25519Identity]
	// masked has the latest tokens of each login, oldest first.
	masked     map[string][]string
	maskedLock sync.Mutex
	// beforeChange is called before each lasting change, so that a test can stop there.
	beforeChange func()
}

// New returns the vault in db, which may not exist yet.
func New(db *store.DB, o Options) *Vault {
	return &Vault{db: db, options: o, keyLock: make(chan struct{}, 1), masked: map[string][]string{}, beforeChange: func() {}}
}

type header struct {
	id, recipient string
}

func loadHeader(q store.Querier) (header, bool, error) {
	return store.Maybe(q, func(h *header) []any { return []any{&h.id, &h.recipient} }, `SELECT id, recipient FROM vault`)
}

// Revision changes whenever a secret or the master key does, and with each new login. It is 0 without a vault.
func Revision(q store.Querier) (int64, error) {
	return store.Value[int64](q, `SELECT coalesce(max(revision), 0) FROM vault`)
}

const lostForGood = "If the key is lost for good, so are the secrets: `countersign secret rm` each, `countersign mcp logout` or `countersign browser logout` each login, " +
	"`countersign secret slot rm` each slot, and set them anew."

// errNoVault is only returned by open.
var errNoVault = refusal.Errorf("there is no vault yet; `countersign secret set NAME` makes one")

// open returns the master key, from memory unless it has been rotated since.
func (v *Vault) open(ctx context.Context) (*age.X25519Identity, header, error) {
	select {
	case v.keyLock <- struct{}{}:
		defer func() { <-v.keyLock }()
	case <-ctx.Done():
		return nil, header{}, ctx.Err()
	}
	key, h, err := v.trySlots(ctx)
	if err == nil {
		return key, h, nil
	}
	// Another process may have rotated the key while the slots were being read.
	if now, _, nowErr := loadHeader(v.db); nowErr == nil && now != h {
		return v.trySlots(ctx)
	}
	return nil, h, err
}

// remember keeps a key that this process has made, so that nobody is asked for it.
func (v *Vault) remember(key *age.X25519Identity) {
	v.keyLock <- struct{}{}
	v.key = key
	<-v.keyLock
}

func (v *Vault) trySlots(ctx context.Context) (*age.X25519Identity, header, error) {
	h, exists, err := loadHeader(v.db)
	if err != nil {
		return nil, h, err
	}
	if !exists {
		return nil, h, errNoVault
	}
	if v.key != nil && v.key.Recipient().String() == h.recipient {
		return v.key, h, nil
	}
	if follower := v.follower.Load(); follower != nil {
		if key, err := v.openWith(follower, h); err == nil {
			v.key = key
			v.db.Secrets.Add(key.String())
			return key, h, nil
		}
	}
	slots, err := Slots(v.db)
	if err != nil {
		return nil, h, err
	}
	_, hasRecoveryKey, err := FindRecoveryKey(v.db)
	if err != nil {
		return nil, h, err
	}
	// The passphrase slot takes the recovery key too, and a person is asked only once.
	if hasRecoveryKey && !slices.Contains(slots, Passphrase) {
		slots = append(slots, RecoveryKeySlot)
	}
	var reasons []string
	for _, slot := range slots {
		key, err := v.openSlot(ctx, slot, h)
		if err == nil {
			v.key = key
			v.db.Secrets.Add(key.String())
			return key, h, nil
		}
		if ctx.Err() != nil {
			return nil, h, ctx.Err()
		}
		reasons = append(reasons, fmt.Sprintf("\n  %s: %v. %s", slot, err, v.remedy(slot)))
	}
	return nil, h, refusal.Errorf("the vault is locked, as no slot gives its master key; nothing was changed, and no new key was made%s\n  %s", strings.Join(reasons, ""), lostForGood)
}

func (v *Vault) openSlot(ctx context.Context, slot Slot, h header) (*age.X25519Identity, error) {
	if slot == Systemd {
		// What systemd gave the unit is out of date after a rotation; the credential's file is read then.
		if key, err := currentKeyIn(unitCredential(), h); err == nil {
			return key, nil
		}
	}
	held, err := v.readSlot(ctx, slot, h)
	if err != nil {
		return nil, err
	}
	return currentKeyIn(held, h)
}

var errOtherKey = errors.New("it holds no key, an outdated one, or another vault's")

// currentKeyIn picks the vault's key, as a slot also holds the earlier ones.
func currentKeyIn(held string, h header) (*age.X25519Identity, error) {
	for _, line := range unpackKeys(held) {
		if key, err := age.ParseX25519Identity(line); err == nil && key.Recipient().String() == h.recipient {
			return key, nil
		}
	}
	return nil, errOtherKey
}

// openOrCreate makes the vault if there is none. The caller holds the lock.
func (v *Vault) openOrCreate(ctx context.Context, by audit.Actor) (*age.X25519Identity, error) {
	key, _, err := v.open(ctx)
	if !errors.Is(err, errNoVault) {
		return key, err
	}
	slot, err := v.firstSlot()
	if err != nil {
		return nil, err
	}
	return v.create(ctx, by, slot)
}

// create fills the slot before the database knows of the key, so nothing is ever encrypted
// under a key that no slot holds.
func (v *Vault) create(ctx context.Context, by audit.Actor, slot Slot) (*age.X25519Identity, error) {
	key, err := v.newKey()
	if err != nil {
		return nil, err
	}
	h := header{id: strings.ToLower(rand.Text()), recipient: key.Recipient().String()}
	if err := v.keepStrayKey(ctx, slot, h); err != nil {
		return nil, err
	}
	if err := v.fillSlot(ctx, slot, h, key.String()); err != nil {
		return nil, cannotFill(slot, err, otherBackends(slot))
	}
	v.remember(key)
	return key, v.write(ctx, func(tx *store.Tx) error {
		if err := tx.Exec(`INSERT INTO vault VALUES (1, ?, ?, 1)`, h.id, h.recipient); err != nil {
			return err
		}
		if err := tx.Exec(`INSERT INTO vault_slots VALUES (?, '{}')`, slot); err != nil {
			return err
		}
		if err := sealToRecipients(tx, key); err != nil {
			return err
		}
		return audit.Append(tx, by, "vault.created", string(slot), nil)
	})
}

func (v *Vault) newKey() (*age.X25519Identity, error) {
	key, err := age.GenerateX25519Identity()
	if err == nil {
		v.db.Secrets.Add(key.String())
	}
	return key, err
}

func (v *Vault) write(ctx context.Context, change func(*store.Tx) error) error {
	v.beforeChange()
	return v.db.Write(ctx, change)
}

func seal(plain string, to age.Recipient) ([]byte, error) {
	var sealed bytes.Buffer
	w, err := age.Encrypt(&sealed, to)
	if err != nil {
		return nil, err
	}
	_, err = io.WriteString(w, plain)
	err = errors.Join(err, w.Close())
	return sealed.Bytes(), err
}

func unseal(sealed []byte, with age.Identity) (string, error) {
	r, err := age.Decrypt(bytes.NewReader(sealed), with)
	if err != nil {
		return "", err
	}
	plain, err := io.ReadAll(r)
	return string(plain), err
}
