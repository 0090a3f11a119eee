package backup

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store/health"
	"countersign/store/storetest"
	"countersign/store/vault"
	"countersign/taskboard"
)

func (w *world) keyTask() taskboard.Task {
	task, _, err := findKeyTask(w.DB)
	require.NoError(w, err)
	return task
}

func (w *world) leaveKeyInHome() {
	require.NoError(w, w.Vault.NewRecoveryKey(w.Context(), bySystem, func(key string) error { return WriteKey(PendingKeyFile(w.Home), w.Home, key) }))
}

func TestTheTaskLastsUntilTheKeyHasLeftTheHome(t *testing.T) {
	scene(t, func(w *world) {
		w.leaveKeyInHome()
		w.serve(9 * time.Minute)
		assert.Empty(w, w.keyTask().ID)
		time.Sleep(50 * time.Hour)
		assert.Equal(w, taskboard.Todo, w.keyTask().Status)
		assert.Contains(w, w.keyTask().Text, PendingKeyFile(w.Home))
		assert.Equal(w, health.Warn, w.checkKey(w.config).Status)

		require.NoError(w, w.Vault.NewRecoveryKey(w.Context(), bySystem, func(string) error { return nil }))
		assert.Contains(w, w.checkKey(w.config).Detail, "has been replaced")

		require.NoError(w, os.Remove(PendingKeyFile(w.Home)))
		time.Sleep(2 * time.Minute)
		assert.Equal(w, taskboard.Done, w.keyTask().Status)
		assert.Equal(w, health.OK, w.checkKey(w.config).Status)
	})
}

func TestANewRecoveryKeyGetsABackupAtOnceAndOnlyOne(t *testing.T) {
	scene(t, func(w *world) {
		w.config.Keep = 10
		w.serve(time.Hour)
		require.Len(w, w.automaticNames(), 1)
		w.leaveKeyInHome()
		w.DB.WakeAll()
		time.Sleep(time.Minute)
		assert.Len(w, w.automaticNames(), 2)
		w.serve(20 * time.Hour)
		assert.Len(w, w.automaticNames(), 2)
	})
}

func TestAKeyThatNeverLeftTheHomeDoesNotCountAfterARestore(t *testing.T) {
	scene(t, func(w *world) {
		hasKey := func() bool {
			storetest.Write(w.T, w.DB, ForgetUnsavedKey)
			_, has, err := vault.FindRecoveryKey(w.DB)
			require.NoError(w, err)
			return has
		}
		w.leaveKeyInHome()
		assert.True(w, hasKey())
		w.serve(time.Hour)
		assert.False(w, hasKey())
	})
}
