package vault

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"filippo.io/age"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/scrub"
)

const (
	// renewTimeout limits one request for new tokens.
	renewTimeout = 15 * time.Second
	// renewLease is how long others wait for a process that was killed while it renewed a login.
	renewLease = 2 * renewTimeout
	renewPoll  = 50 * time.Millisecond
	// maskedTokens is how many of a login's latest tokens stay masked.
	maskedTokens = 64
	// MaxStateBytes limits [Tokens.State].
	MaxStateBytes = 1 << 20
)

// ErrDamagedLogin means that a login cannot be decrypted, although the vault opens.
var ErrDamagedLogin = errors.New("the login cannot be decrypted")

// A Login is what can be known of a login without the key. Unlike a secret, it has no
// binding, and no setting can refer to it.
type Login struct {
	Name string
	// ID is new each time that a person logs in.
	ID string
	// Purpose says what the login was made for, in a form that its owner chooses.
	Purpose string
	// Expired means that only a new login helps.
	Expired bool

	renewals int64
	sealed   []byte
}

// Tokens are the encrypted part of a [Login]: its tokens, and all that it takes to renew them.
type Tokens struct {
	Access  string `json:"access"`
	Refresh string `json:"refresh"`
	// Expiry is that of the access token, or zero if it is unknown.
	Expiry time.Time `json:"expiry"`

	TokenURL     string `json:"token_url"`
	Resource     string `json:"resource"`
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret"`
	// BasicAuth means that the client names itself in a header, and not in the form.
	BasicAuth bool `json:"basic_auth"`

	// State stands in place of all the above for a login that is not OAuth's, such as a browser's cookies.
	// Its owner masks what is secret in it.
	State json.RawMessage `json:"state,omitempty"`
}

const selectLogins = `SELECT name, id, purpose, expired, renewals, sealed FROM vault_logins `

func (l *Login) fields() []any {
	return []any{&l.Name, &l.ID, &l.Purpose, &l.Expired, &l.renewals, &l.sealed}
}

// Logins returns every login, by name.
func Logins(q store.Querier) ([]Login, error) {
	return store.All(q, (*Login).fields, selectLogins+`ORDER BY name`)
}

// FindLogin returns the named login, or one with an empty ID.
func FindLogin(q store.Querier, name string) (Login, error) {
	l, _, err := store.Maybe(q, (*Login).fields, selectLogins+`WHERE name = ?`, name)
	return l, err
}

// Prepare opens the vault, and makes it if there is none. It comes before a person is asked to
// log in, who would otherwise learn only afterwards that the login cannot be kept.
func (v *Vault) Prepare(ctx context.Context, by audit.Actor) error {
	return v.locked(ctx, func() error {
		_, err := v.openOrCreate(ctx, by)
		return err
	})
}

// SetLogin stores a login in place of any of that name. The vault must exist. The caller writes the audit row.
func (v *Vault) SetLogin(tx *store.Tx, name, purpose string, t Tokens) error {
	v.mask(name, t)
	sealed, err := sealTokens(tx, t)
	if err != nil {
		return err
	}
	err = tx.Exec(`INSERT OR REPLACE INTO vault_logins (name, id, purpose, sealed) VALUES (?, ?, ?, ?)`, name, rand.Text(), purpose, sealed)
	if err != nil {
		return err
	}
	return advanceRevision(tx)
}

// sealTokens encrypts to the key that the transaction sees, so a rotation cannot come between.
func sealTokens(tx *store.Tx, t Tokens) ([]byte, error) {
	h, exists, err := loadHeader(tx)
	if err != nil {
		return nil, err
	}
	if !exists {
		return nil, errNoVault
	}
	recipient, err := age.ParseX25519Recipient(h.recipient)
	if err != nil {
		return nil, err
	}
	plain, err := json.Marshal(t)
	if err != nil {
		return nil, err
	}
	if len(t.State) > MaxStateBytes {
		return nil, refusal.Errorf("a login can hold %d KiB, and this one has %d", MaxStateBytes>>10, len(t.State)>>10)
	}
	if t.State == nil && (len(t.Access) < scrub.MinLength || len(plain) > MaxValueBytes) {
		return nil, refusal.Errorf("a token has from %d bytes, as a shorter one could not be masked, to %d KiB", scrub.MinLength, MaxValueBytes>>10)
	}
	return seal(string(plain), recipient)
}

// OpenLogin is [FindLogin] with the login's tokens, which it has the scrubber mask.
func (v *Vault) OpenLogin(ctx context.Context, name string) (Login, Tokens, error) {
	for range maxRereads {
		l, err := FindLogin(v.db, name)
		if err != nil || l.ID == "" {
			return l, Tokens{}, err
		}
		key, _, err := v.open(ctx)
		if err != nil {
			return l, Tokens{}, err
		}
		var t Tokens
		if plain, err := unseal(l.sealed, key); err == nil && json.Unmarshal([]byte(plain), &t) == nil {
			v.mask(name, t)
			return l, t, nil
		}
		// If the row has changed, another process has rotated the key meanwhile.
		now, err := FindLogin(v.db, name)
		if err != nil {
			return l, Tokens{}, err
		}
		if slices.Equal(now.sealed, l.sealed) {
			break
		}
	}
	return Login{}, Tokens{}, ErrDamagedLogin
}

func (v *Vault) mask(name string, t Tokens) {
	if t.State != nil {
		return
	}
	v.maskedLock.Lock()
	defer v.maskedLock.Unlock()
	v.db.Secrets.Add(t.Access, t.Refresh, t.ClientSecret)
	// A refresh token that is never replaced moves to the end each time, so it is never forgotten.
	known := slices.DeleteFunc(v.masked[name], func(token string) bool { return token == t.Access || token == t.Refresh })
	known = append(known, t.Access, t.Refresh)
	surplus := max(len(known)-maskedTokens, 0)
	v.db.Secrets.Forget(known[:surplus]...)
	v.masked[name] = known[surplus:]
}

// maskLogins passes over a damaged login, which its owner reports and which must not keep the service from starting.
func (v *Vault) maskLogins(ctx context.Context) error {
	all, err := Logins(v.db)
	if err != nil {
		return err
	}
	for _, l := range all {
		if _, _, err := v.OpenLogin(ctx, l.Name); err != nil && !errors.Is(err, ErrDamagedLogin) {
			return err
		}
	}
	return nil
}

// RenewLogin stores the tokens that renew returns. It does nothing if the login has changed since
// it was read, so the caller reads it again in either case.
//
// A refresh token may be good for one use only. So one caller at a time renews, in any process,
// and once it has begun, the end of ctx does not stop it.
func (v *Vault) RenewLogin(ctx context.Context, l Login, renew func(context.Context) (Tokens, error)) error {
	if leased, err := v.lease(ctx, l); err != nil || !leased {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewLease)
	defer cancel()
	request, cancelRequest := context.WithTimeout(ctx, renewTimeout)
	defer cancelRequest()
	t, err := renew(request)
	if err == nil {
		v.mask(l.Name, t)
		err = v.db.WriteRetry(ctx, func(tx *store.Tx) error {
			sealed, err := sealTokens(tx, t)
			if err != nil {
				return err
			}
			return tx.Exec(`UPDATE vault_logins SET sealed = ?, renewals = renewals + 1, leased_until = 0 WHERE id = ?`, sealed, l.ID)
		})
	}
	if err != nil {
		_ = v.db.Write(ctx, func(tx *store.Tx) error { // otherwise the lease runs out
			return tx.Exec(`UPDATE vault_logins SET leased_until = 0 WHERE id = ?`, l.ID)
		})
	}
	return err
}

// lease waits for the right to renew a login. It reports false if the login has changed meanwhile.
func (v *Vault) lease(ctx context.Context, l Login) (leased bool, err error) {
	for {
		var current bool
		err := v.db.Write(ctx, func(tx *store.Tx) (err error) {
			current, err = store.Value[bool](tx, `SELECT count(*) FROM vault_logins WHERE id = ? AND renewals = ? AND NOT expired`, l.ID, l.renewals)
			if err != nil || !current {
				return err
			}
			// A lease that ends later than a new one would was taken before the clock was set back.
			leased, err = tx.Changed(`UPDATE vault_logins SET leased_until = ?3 WHERE id = ?1 AND (leased_until <= ?2 OR leased_until > ?3)`,
				l.ID, tx.Now, tx.Now.Add(renewLease))
			return err
		})
		if err != nil || leased || !current {
			return leased, err
		}
		if !store.Sleep(ctx, renewPoll) {
			return false, ctx.Err()
		}
	}
}

// ExpireLogin records that only a new login helps. It reports false if that is known already, or if
// the login has changed since it was read.
func ExpireLogin(tx *store.Tx, l Login) (bool, error) {
	return tx.Changed(`UPDATE vault_logins SET expired = 1 WHERE id = ? AND renewals = ? AND NOT expired`, l.ID, l.renewals)
}

// RemoveLogin deletes a login, and reports whether there was one. It needs no key.
func RemoveLogin(tx *store.Tx, name string) (bool, error) {
	return tx.Changed(`DELETE FROM vault_logins WHERE name = ?`, name)
}

// resealLogins leaves a damaged login as it is, as the next login replaces it anyway.
func resealLogins(tx *store.Tx, old, key *age.X25519Identity) error {
	all, err := Logins(tx)
	if err != nil {
		return err
	}
	for _, l := range all {
		plain, err := unseal(l.sealed, old)
		if err != nil {
			continue
		}
		sealed, err := seal(plain, key.Recipient())
		if err != nil {
			return err
		}
		if err := tx.Exec(`UPDATE vault_logins SET sealed = ? WHERE name = ?`, sealed, l.Name); err != nil {
			return err
		}
	}
	return nil
}
