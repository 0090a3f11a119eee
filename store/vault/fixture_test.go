package vault

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/scrub"
)

const (
	token     = "value-of-the-token"
	phrase    = "a long recovery phrase"
	keyPrefix = "AGE-SECRET-KEY-"
	// onOwnBus is set in a test that runs under its own dbus-run-session.
	onOwnBus = "VAULT_TEST_ON_OWN_BUS"
)

var by = audit.System("test")

// TestMain cuts every test off from the machine's session bus and credentials.
func TestMain(m *testing.M) {
	scryptWork = 10
	if os.Getenv(onOwnBus) == "" {
		_ = os.Setenv("DBUS_SESSION_BUS_ADDRESS", "none:")
	}
	for _, name := range []string{"COUNTERSIGN_PASSPHRASE", "COUNTERSIGN_SECRET_BACKEND", "CREDENTIALS_DIRECTORY"} {
		_ = os.Unsetenv(name)
	}
	os.Exit(m.Run())
}

func missing(t *testing.T, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// openHome stands for one process: it shares only the files with the others.
func openHome(t *testing.T, home string, backend Slot) *Vault {
	t.Helper()
	db, err := store.Open(t.Context(), filepath.Join(home, "test.db"), scrub.New(), audit.Schema, Schema)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return New(db, Options{Home: home, Backend: backend})
}

func withToken(t *testing.T, backend Slot) *Vault {
	t.Helper()
	v := openHome(t, t.TempDir(), backend)
	require.NoError(t, v.Set(t.Context(), by, "token", token, nil))
	return v
}

// restarted has no key in memory.
func restarted(v *Vault) *Vault { return New(v.db, v.options) }

func requireToken(t *testing.T, v *Vault) {
	t.Helper()
	value, err := v.Get(t.Context(), "token")
	require.NoError(t, err)
	require.Equal(t, token, value)
}

// requireOpensBy shows that each slot opens the vault by itself, and that there is no other.
func requireOpensBy(t *testing.T, v *Vault, want ...Slot) {
	t.Helper()
	slots, err := Slots(v.db)
	require.NoError(t, err)
	require.ElementsMatch(t, want, slots)
	for _, slot := range slots {
		_, err := v.openSlot(t.Context(), slot, headerOf(t, v))
		require.NoError(t, err, slot)
	}
	requireToken(t, restarted(v))
}

// requireLocked shows that nothing opens the vault or replaces its key, and returns why.
func requireLocked(t *testing.T, v *Vault) string {
	t.Helper()
	v, before := restarted(v), headerOf(t, v)
	_, err := v.Get(t.Context(), "token")
	for _, err := range []error{err, v.Set(t.Context(), by, "other", token, nil), v.RotateKey(t.Context(), by), v.AddSlot(t.Context(), by, File, "")} {
		require.ErrorContains(t, err, "the vault is locked")
	}
	require.Equal(t, before, headerOf(t, v))
	return err.Error()
}

func headerOf(t *testing.T, v *Vault) header {
	t.Helper()
	h, _, err := loadHeader(v.db)
	require.NoError(t, err)
	return h
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// holding returns the names of the files under dir that contain the text.
func holding(t *testing.T, dir, text string) (names []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(read(t, path), text) {
			names = append(names, entry.Name())
		}
		return err
	}))
	return names
}

// troubles returns the names of the checks that are not good.
func troubles(t *testing.T, v *Vault) (names []string) {
	for _, f := range restarted(v).Checks(t.Context()) {
		if f.Status != "ok" {
			assert.NotEmpty(t, f.Remedy, f.Check)
			names = append(names, f.Check)
		}
	}
	return names
}
