package vault

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store"
	"countersign/store/storetest"
)

func TestWithoutSecretsThereIsNoVault(t *testing.T) {
	v := openHome(t, t.TempDir(), File)
	require.NoError(t, v.MaskAll(t.Context()))
	assert.Empty(t, troubles(t, v))
	for _, value := range []string{"", "short", "         ", strings.Repeat("x", MaxValueBytes+1)} {
		require.ErrorContains(t, v.Set(t.Context(), by, "token", value, nil), "a secret has from")
	}
	require.ErrorContains(t, v.Set(t.Context(), by, "a=b", token, nil), "a secret's name")
	require.ErrorContains(t, v.Set(t.Context(), by, "token", token, &Binding{Hosts: []string{"*"}}), "host 1")
	require.ErrorIs(t, v.AddSlot(t.Context(), by, Passphrase, phrase), errNoVault)
	require.ErrorContains(t, v.AddSlot(t.Context(), by, "drawer", ""), "no such slot")
	assert.Zero(t, headerOf(t, v))
	assert.NoFileExists(t, v.KeyFile())
}

func TestFileSlot(t *testing.T) {
	v := withToken(t, File)
	requireOpensBy(t, v, File)
	assert.Empty(t, holding(t, v.options.Home, token))
	assert.Equal(t, []string{"master.key"}, holding(t, v.options.Home, keyPrefix))
	assert.Equal(t, []string{"vault:plain-key", "vault:recovery"}, troubles(t, v))
	require.NoError(t, os.Chmod(v.KeyFile(), 0o644))
	assert.Contains(t, troubles(t, v), "vault:key-mode")
	assert.ErrorContains(t, v.RemoveSlot(t.Context(), by, File), "no other slot opens")
}

func TestHosts(t *testing.T) {
	for _, host := range strings.Fields("a API.example.com example.com:8443 192.0.2.1:65535 [2001:db8::1] [::1]:80 xn--bcher-kva.example") {
		assert.NoError(t, Binding{Hosts: []string{host}}.Check(), host)
	}
	for _, host := range strings.Split(" a: a:0 a:080 a:65536 :80 https://a a/b *.a u@a a,b a..b ::1 [1.2.3.4] [:] bücher.example a\nb", " ") {
		assert.Error(t, Binding{Hosts: []string{host}}.Check(), host)
	}
}

func TestPassphraseSlot(t *testing.T) {
	v := withToken(t, File)
	require.ErrorContains(t, v.AddSlot(t.Context(), by, Passphrase, "too short"), "at least 10")
	require.NoError(t, v.AddSlot(t.Context(), by, Passphrase, phrase))
	require.ErrorContains(t, v.RemoveSlot(t.Context(), by, File), "no other slot opens")
	require.NoError(t, v.RotateKey(t.Context(), by), "rotation needs no passphrase")

	asked := 0
	v.options.Passphrase = func() (string, error) { asked++; return phrase, nil }
	require.NoError(t, v.RemoveSlot(t.Context(), by, File))
	assert.Empty(t, holding(t, v.options.Home, keyPrefix))
	assert.Empty(t, holding(t, v.options.Home, phrase))

	v, asked = restarted(v), 0
	require.NoError(t, v.RotateKey(t.Context(), by))
	requireToken(t, v)
	assert.Equal(t, 1, asked)

	require.NoError(t, v.AddSlot(t.Context(), by, Passphrase, "another "+phrase))
	assert.Contains(t, requireLocked(t, v), "the passphrase is wrong")
	t.Setenv("COUNTERSIGN_PASSPHRASE", "another "+phrase)
	requireOpensBy(t, v, Passphrase)
}

func TestRotationRetiresTheOldKey(t *testing.T) {
	v := withToken(t, File)
	old, service := read(t, v.KeyFile()), openHome(t, v.options.Home, File)
	requireToken(t, service)
	require.NoError(t, v.RotateKey(t.Context(), by))
	requireToken(t, service)
	assert.Empty(t, holding(t, v.options.Home, strings.TrimSpace(old)))
	require.NoError(t, os.WriteFile(v.KeyFile(), []byte(old), 0o600))
	assert.Contains(t, requireLocked(t, v), "an outdated one")
}

func TestLostKey(t *testing.T) {
	v := withToken(t, File)
	lost := headerOf(t, v)
	require.NoError(t, os.Remove(v.KeyFile()))
	assert.Contains(t, requireLocked(t, v), "Put the key file back")
	assert.NoFileExists(t, v.KeyFile())
	assert.Subset(t, troubles(t, v), []string{"vault", "vault:file"})
	require.ErrorContains(t, v.RemoveSlot(t.Context(), by, File), "slot stays")

	storetest.Write(t, v.db, func(tx *store.Tx) error { return Remove(tx, by, "token") })
	require.ErrorContains(t, restarted(v).Set(t.Context(), by, "token", token, nil), "the vault is locked")
	require.NoError(t, v.RemoveSlot(t.Context(), by, File))
	require.NoError(t, v.Set(t.Context(), by, "token", token, nil))
	assert.NotEqual(t, lost, headerOf(t, v))
	requireOpensBy(t, v, File)
}

func TestAnotherVaultsKeyIsNeverDestroyed(t *testing.T) {
	other := read(t, withToken(t, File).KeyFile())
	t.Setenv("COUNTERSIGN_PASSPHRASE", phrase)
	for name, change := range map[string]func(*Vault) error{
		"create": nil,
		"add":    func(v *Vault) error { return v.AddSlot(t.Context(), by, File, "") },
		"remove": func(v *Vault) error { return v.RemoveSlot(t.Context(), by, File) },
		"rotate": func(v *Vault) error { return v.RotateKey(t.Context(), by) },
	} {
		v := openHome(t, t.TempDir(), File)
		set := func(v *Vault) error { return v.Set(t.Context(), by, "token", token, nil) }
		if change == nil {
			change = set
		} else {
			require.NoError(t, set(v))
			require.NoError(t, v.AddSlot(t.Context(), by, Passphrase, phrase))
		}
		require.NoError(t, os.WriteFile(v.KeyFile(), []byte(other), 0o600))
		require.NoError(t, change(restarted(v)), name)
		assert.Len(t, holding(t, v.options.Home, other), 1, name)
		assert.Contains(t, troubles(t, v), "vault:stray-key", name)
		requireToken(t, restarted(v))
	}
}

func TestADamagedSecretHidesNoOther(t *testing.T) {
	v := withToken(t, File)
	require.NoError(t, v.Set(t.Context(), by, "broken", "soon to be damaged", nil))
	storetest.Write(t, v.db, func(tx *store.Tx) error { return tx.Exec(`UPDATE secrets SET sealed = x'00' WHERE name = 'broken'`) })
	v = openHome(t, v.options.Home, File)
	require.ErrorContains(t, v.MaskAll(t.Context()), "broken cannot be decrypted")
	assert.NotContains(t, v.db.Secrets.Scrub(token), token)
	assert.Contains(t, troubles(t, v), "vault:secret")
	require.ErrorContains(t, v.RotateKey(t.Context(), by), "the master key is unchanged")
	requireOpensBy(t, v, File)
}

// stopsAt runs change, stops it dead before its nth lasting step, and reports whether it got that far.
func stopsAt(t *testing.T, v *Vault, n int, change func(*Vault) error) (stopped bool) {
	v = restarted(v)
	v.beforeChange = func() {
		if n--; n == 0 {
			stopped = true
			panic("killed")
		}
	}
	defer func() {
		if stopped {
			_ = recover()
		}
	}()
	require.NoError(t, change(v))
	return false
}

func TestKilledAtEachStep(t *testing.T) {
	t.Setenv("COUNTERSIGN_PASSPHRASE", phrase)
	ctx := t.Context()
	set := func(v *Vault) error { return v.Set(ctx, by, "token", token, nil) }
	addPhrase := func(v *Vault) error { return v.AddSlot(ctx, by, Passphrase, phrase) }
	removeFile := func(v *Vault) error { return v.RemoveSlot(ctx, by, File) }
	addFile := func(v *Vault) error { return v.AddSlot(ctx, by, File, "") }
	rotate := func(v *Vault) error { return v.RotateKey(ctx, by) }
	for name, c := range map[string]struct {
		changes []func(*Vault) error
		steps   int
		slots   []Slot
	}{
		"create": {[]func(*Vault) error{set}, 3, []Slot{File}},
		"remove": {[]func(*Vault) error{set, addPhrase, removeFile}, 2, []Slot{Passphrase}},
		"add":    {[]func(*Vault) error{set, addPhrase, removeFile, addFile}, 2, []Slot{File, Passphrase}},
		"rotate": {[]func(*Vault) error{set, addPhrase, rotate}, 2, []Slot{File, Passphrase}},
	} {
		t.Run(name, func(t *testing.T) {
			before, last := c.changes[:len(c.changes)-1], c.changes[len(c.changes)-1]
			for n := 1; n <= c.steps+1; n++ {
				v := openHome(t, t.TempDir(), File)
				for _, change := range before {
					require.NoError(t, change(v))
				}
				require.Equal(t, n <= c.steps, stopsAt(t, v, n, last), "step %d", n)
				if len(before) > 0 {
					requireToken(t, restarted(v))
					assert.NotContains(t, troubles(t, v), "vault:stray-key")
				}
				if n <= c.steps {
					require.NoError(t, last(restarted(v)), "again after step %d", n)
				}
				requireOpensBy(t, v, c.slots...)
			}
		})
	}
}

func TestAKeyLeftByAKilledWriteIsErased(t *testing.T) {
	t.Setenv("COUNTERSIGN_PASSPHRASE", phrase)
	v := withToken(t, File)
	require.NoError(t, v.AddSlot(t.Context(), by, Passphrase, phrase))
	require.NoError(t, os.WriteFile(filepath.Join(v.options.Home, ".master.key.123"), []byte(read(t, v.KeyFile())), 0o600))
	require.NoError(t, v.RemoveSlot(t.Context(), by, File))
	assert.Empty(t, holding(t, v.options.Home, keyPrefix))
}

func TestRacingCreatorsMakeOneKey(t *testing.T) {
	home := t.TempDir()
	vaults := []*Vault{openHome(t, home, File), openHome(t, home, File), openHome(t, home, File)}
	var all sync.WaitGroup
	for i, v := range vaults {
		all.Go(func() { assert.NoError(t, v.Set(t.Context(), by, fmt.Sprint("s", i), token, nil)) })
	}
	all.Wait()
	assert.NoError(t, restarted(vaults[0]).MaskAll(t.Context()))
	assert.Len(t, holding(t, home, keyPrefix), 1)
}

func TestARotationInTheMiddleOfARead(t *testing.T) {
	v := withToken(t, File)
	require.NoError(t, v.AddSlot(t.Context(), by, Passphrase, phrase))
	require.NoError(t, os.Remove(v.KeyFile()))
	// The reader has the secret and the header in hand when it asks for the passphrase.
	reader := openHome(t, v.options.Home, File)
	reader.options.Passphrase = func() (string, error) { return "", v.RotateKey(t.Context(), by) }
	requireToken(t, reader)
}

func TestWaitingForTheLockEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := withToken(t, File)
		lock, err := store.Lock(filepath.Join(v.options.Home, "vault.lock"))
		require.NoError(t, err)
		defer lock.Close()
		requireToken(t, restarted(v))
		require.ErrorContains(t, v.RotateKey(t.Context(), by), "another command is changing the vault")
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, v.RotateKey(ctx, by), context.Canceled)
	})
}

func TestRootLeavesTheFilesToTheHomesOwner(t *testing.T) {
	const owner = 12345
	v := openHome(t, t.TempDir(), File)
	if err := os.Chown(v.options.Home, owner, owner); err != nil {
		t.Skipf("this needs root: %v", err)
	}
	require.NoError(t, v.Set(t.Context(), by, "token", token, nil))
	for _, name := range []string{"vault.lock", "master.key"} {
		info, err := os.Stat(filepath.Join(v.options.Home, name))
		require.NoError(t, err)
		assert.EqualValues(t, owner, info.Sys().(*syscall.Stat_t).Uid, name)
	}
}
