package vault

import (
	"os"
	"path/filepath"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store"
)

func newRecoveryKey(t *testing.T, v *Vault) (key string) {
	t.Helper()
	require.NoError(t, v.NewRecoveryKey(t.Context(), by, func(made string) error {
		key = made
		return nil
	}))
	return key
}

// copyOf returns the database as a backup would bring it back, without any slot's file.
func copyOf(t *testing.T, v *Vault) *Vault {
	t.Helper()
	home := t.TempDir()
	require.NoError(t, store.Snapshot(t.Context(), filepath.Join(v.options.Home, "test.db"), filepath.Join(home, "test.db")))
	return openHome(t, home, "")
}

func TestTheRecoveryKeyOpensAVaultThatHasLostItsSlots(t *testing.T) {
	v := openHome(t, t.TempDir(), File)
	replaced := newRecoveryKey(t, v)
	require.NoError(t, v.Set(t.Context(), by, "token", token, nil))
	t.Setenv("COUNTERSIGN_PASSPHRASE", replaced)
	requireToken(t, copyOf(t, v))

	key := newRecoveryKey(t, v)
	require.ErrorIs(t, v.NewRecoveryKey(t.Context(), by, func(string) error { return assert.AnError }), assert.AnError)
	require.NoError(t, v.RotateKey(t.Context(), by))
	assert.Empty(t, holding(t, v.options.Home, key))
	assert.NotContains(t, troubles(t, v), "vault:recovery")

	require.NoError(t, os.Remove(v.KeyFile()))
	assert.Contains(t, requireLocked(t, v), "not this vault's recovery key")
	t.Setenv("COUNTERSIGN_PASSPHRASE", key)
	require.NoError(t, restarted(v).AddSlot(t.Context(), by, File, ""))
	requireOpensBy(t, v, File)
}

func TestTheServiceFollowsAKeyThatOnlyOthersCanOpen(t *testing.T) {
	service := openHome(t, t.TempDir(), "")
	require.NoError(t, service.Follow(t.Context()))
	command := New(service.db, Options{Home: t.TempDir(), Backend: File})
	require.NoError(t, command.Set(t.Context(), by, "token", token, nil))
	requireToken(t, service)
	require.NoError(t, command.RotateKey(t.Context(), by))
	requireToken(t, service)
	requireLocked(t, service)
}

func TestEarlierKeysGoAlongFromSlotToSlot(t *testing.T) {
	ownHostKey(t)
	v := withToken(t, File)
	var backups []*Vault
	for _, change := range []func() error{
		func() error { return v.AddSlot(t.Context(), by, Systemd, "") },
		func() error { return v.RemoveSlot(t.Context(), by, File) },
		func() error { return nil },
	} {
		backups = append(backups, copyOf(t, v))
		require.NoError(t, v.RotateKey(t.Context(), by))
		require.NoError(t, change())
	}
	for _, restored := range backups {
		slot, err := restored.Adopt(t.Context(), by, KeySources{Home: v.options.Home})
		require.NoError(t, err)
		assert.Equal(t, Systemd, slot)
		requireOpensBy(t, restored, Systemd)
		assert.Empty(t, holding(t, restored.options.Home, keyPrefix))
	}
}

func TestARestoreFindsAKeyThatAnEarlierAttemptMovedAside(t *testing.T) {
	v := withToken(t, File)
	restored, other := copyOf(t, v), withToken(t, File)
	_, err := restored.Adopt(t.Context(), by, KeySources{Home: other.options.Home})
	require.ErrorIs(t, err, ErrNoKey)

	_, err = restored.Adopt(t.Context(), by, KeySources{Home: other.options.Home, Replaced: []string{t.TempDir(), v.options.Home}})
	require.NoError(t, err)
	requireOpensBy(t, restored, File)
	assert.Len(t, unpackKeys(read(t, restored.KeyFile())), 1, "no other vault's key is taken along")
}

func TestARestoreWritesNoPlainKeyUnasked(t *testing.T) {
	ownHostKey(t)
	v := withToken(t, Systemd)
	key := newRecoveryKey(t, v)
	own, err := age.ParseX25519Identity(key)
	require.NoError(t, err)
	restored := copyOf(t, v)
	t.Setenv("PATH", t.TempDir())

	slot, err := restored.Adopt(t.Context(), by, KeySources{Home: t.TempDir(), Identities: []*age.X25519Identity{own}})
	require.NoError(t, err)
	assert.Equal(t, RecoveryKeySlot, slot)
	assert.Empty(t, holding(t, restored.options.Home, keyPrefix))
	t.Setenv("COUNTERSIGN_PASSPHRASE", key)
	requireToken(t, restarted(restored))
}

func TestAFullSlotKeepsTheNewestKeysAndStillFits(t *testing.T) {
	ownHostKey(t)
	var earlier []string
	var key *age.X25519Identity
	for range maxEarlierKeys + 5 {
		var err error
		key, err = age.GenerateX25519Identity()
		require.NoError(t, err)
		earlier = append(earlier, key.String())
	}
	content, err := packKeys(key, earlier)
	require.NoError(t, err)
	v := openHome(t, t.TempDir(), Systemd)
	require.NoError(t, v.writeCredential(t.Context(), content))
	held, err := v.readCredential(t.Context())
	require.NoError(t, err)
	assert.Equal(t, append([]string{key.String()}, earlier[:maxEarlierKeys]...), unpackKeys(held))
	assert.Equal(t, []string{key.String()}, unpackKeys(held[:len(held)/2]), "damage costs only the earlier keys")
}
