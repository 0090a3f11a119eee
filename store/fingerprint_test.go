package store_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"countersign/store"
)

func TestAFingerprintSeesAChangeThatKeepsSizeAndTime(t *testing.T) {
	path, then := filepath.Join(t.TempDir(), "settings"), time.Unix(1e9, 0)
	write := func(text string) string {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		require.NoError(t, os.Chtimes(path, then, then))
		return store.Fingerprint(path)
	}
	before := write("bob")
	// The kernel's clock for files ticks every few milliseconds.
	require.Eventually(t, func() bool { return write("eve") != before }, 10*time.Second, time.Millisecond)
}
