package backup

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/scrub"
	"countersign/store/storetest"
	"countersign/store/vault"
	"countersign/taskboard"
)

// A world is a home with one approver, on a clock of its own.
type world struct {
	*testing.T
	Source
	config Config
	stop   func()
}

func scene(t *testing.T, play func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		home := t.TempDir()
		db, err := store.Open(t.Context(), filepath.Join(home, databaseName), scrub.New(), audit.Schema, vault.Schema, people.Schema, relay.Schema,
			taskboard.Schema)
		require.NoError(t, err)
		defer db.Close()
		storetest.Write(t, db, func(tx *store.Tx) error {
			return errors.Join(audit.Append(tx, bySystem, "service.started", "", nil),
				people.Sync(tx, []people.Person{{Name: "alice", Role: people.Approver, Accounts: map[string]string{"a": "1"}}}))
		})
		w := &world{T: t, config: Config{Enabled: true, Every: 24 * time.Hour, Keep: 2}, stop: func() {}}
		w.Source = Source{Home: home, DB: db, Vault: vault.New(db, vault.Options{Home: home}), Dir: filepath.Join(home, "kept")}
		defer func() { w.stop() }()
		play(w)
	})
}

// serve restarts the scheduler, and lets time pass.
func (w *world) serve(d time.Duration) {
	w.stop()
	ctx, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	source, config := w.Source, w.config
	outbox := relay.NewOutbox(func() relay.Config { return relay.Config{Channels: []string{"a"}, Fallback: []string{"a"}} })
	running.Go(func() {
		Scheduler{DB: w.DB, Outbox: outbox, Settings: func() (Source, Config) { return source, config }}.Run(ctx)
	})
	w.stop = func() { cancel(); running.Wait() }
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) told(text string) int {
	all, err := relay.Deliveries(w.DB, true, 100)
	require.NoError(w, err)
	return len(slices.DeleteFunc(all, func(d relay.Delivery) bool { return !strings.Contains(d.Text, text) }))
}

func (w *world) trouble() string {
	trouble, err := Trouble(w.DB)
	require.NoError(w, err)
	return trouble
}

func TestBackupsComeDailyAfterTheStartAndAreRotated(t *testing.T) {
	scene(t, func(w *world) {
		w.serve(9 * time.Minute)
		assert.Empty(w, w.automaticNames())
		w.serve(11 * time.Minute)
		assert.Equal(w, []string{"auto-20000101-001900.age"}, w.automaticNames())
		for _, name := range []string{"mine.age", ".auto-killed.partial"} {
			require.NoError(w, os.WriteFile(filepath.Join(w.Dir, name), nil, 0o600))
		}
		w.serve(49 * time.Hour)
		assert.Equal(w, []string{"auto-20000102-001900.age", "auto-20000103-001900.age", "mine.age"}, w.matching(func(string) bool { return true }))
		assert.Zero(w, w.told(""))
		results := w.Checks(w.config)
		require.Len(w, results, 2)
		assert.Equal(w, health.OK, results[0].Status)
		assert.Contains(w, results[1].Remedy, "countersign secret recovery-key")
	})
}

func TestBackupsFromAWrongClockDoNotCrowdOutNewOnes(t *testing.T) {
	scene(t, func(w *world) {
		require.NoError(w, os.Mkdir(w.Dir, 0o700))
		require.NoError(w, os.WriteFile(filepath.Join(w.Dir, "auto-20400101-000000.age"), nil, 0o600))
		w.serve(25 * time.Hour)
		assert.Equal(w, []string{"auto-20000101-001000.age", "auto-20000102-001000.age"}, w.automaticNames())
	})
}

func TestAFailureIsToldOnceAndSoIsItsEnd(t *testing.T) {
	scene(t, func(w *world) {
		require.NoError(w, os.WriteFile(w.Dir, nil, 0o600))
		w.serve(50 * time.Hour)
		w.serve(2 * time.Hour)
		assert.Equal(w, []int{1, 1}, []int{w.told("backup failed"), w.told("")})
		assert.Contains(w, w.trouble(), "not a directory")
		assert.Equal(w, health.Fail, w.Checks(w.config)[0].Status)

		require.NoError(w, os.Remove(w.Dir))
		w.serve(61 * time.Minute)
		assert.Len(w, w.automaticNames(), 1)
		assert.Equal(w, 1, w.told("work again"))
		assert.Empty(w, w.trouble())
	})
}

func TestAServiceThatNeverStaysUpSaysOnceThatItsBackupIsOverdue(t *testing.T) {
	scene(t, func(w *world) {
		time.Sleep(49 * time.Hour)
		assert.Contains(w, w.Checks(w.config)[0].Detail, "overdue")
		w.serve(time.Minute)
		w.serve(time.Minute)
		assert.Equal(w, 1, w.told("overdue"))
		assert.Contains(w, w.trouble(), "overdue")

		w.config.Enabled = false
		w.serve(48 * time.Hour)
		assert.Empty(w, w.trouble())
		assert.Empty(w, w.automaticNames())
	})
}

// cutOffAfter makes the next restore fail after that many moves.
func cutOffAfter(t *testing.T, steps int) {
	t.Cleanup(func() { rename = store.Rename })
	rename = func(from, to string) error {
		if steps--; steps == -1 {
			return errors.New("cut off")
		}
		return store.Rename(from, to)
	}
}

func TestARestoreThatIsCutOffLeavesNoHomeThatOpens(t *testing.T) {
	restore := func(home string, replace bool, steps int) error {
		cutOffAfter(t, steps)
		stage, err := NewStage(home, replace)
		require.NoError(t, err)
		defer stage.Close()
		assert.ErrorContains(t, CheckVacant(home, true), "is running")
		for _, name := range []string{databaseName, "countersign.toml"} {
			require.NoError(t, os.WriteFile(filepath.Join(stage.Dir, name), []byte("new"), 0o600))
		}
		_, err = stage.Commit()
		return err
	}
	for steps := range 5 {
		home := t.TempDir()
		for _, name := range []string{databaseName, databaseName + "-wal"} {
			require.NoError(t, os.WriteFile(filepath.Join(home, name), []byte("old"), 0o600))
		}
		require.ErrorContains(t, restore(home, true, steps), "cut off")
		assert.ErrorContains(t, CheckWhole(home), "has not finished")
		assert.ErrorContains(t, (&Stage{home: home}).TakeDatabase(t.Context(), "format-1.db"), "restore an archive")

		require.NoError(t, restore(home, false, -1))
		assert.NoError(t, CheckWhole(home))
		names, _ := instanceFiles(home)
		assert.Equal(t, []string{databaseName, "countersign.toml"}, names)
		kept, _ := filepath.Glob(filepath.Join(home, asidePrefix+"*", databaseName+"-wal"))
		assert.Len(t, kept, 1)
	}
}

func TestABackupByRootDoesNotShutOutTheService(t *testing.T) {
	const owner = 65534
	home := t.TempDir()
	if os.Chown(home, owner, owner) != nil || os.Geteuid() != 0 {
		t.Skip("it needs root")
	}
	scratch, err := Scratch(t.Context(), home)
	require.NoError(t, err)
	defer scratch.Close()
	for _, path := range []string{scratch.Dir, filepath.Dir(scratch.Dir), filepath.Join(home, backupsName, ".lock")} {
		var s syscall.Stat_t
		require.NoError(t, syscall.Stat(path, &s))
		assert.EqualValues(t, owner, s.Uid, path)
	}
}

func TestARestoreByRootThatIsCutOffDoesNotShutOutTheService(t *testing.T) {
	const owner = 65534
	home := t.TempDir()
	if os.Chown(home, owner, owner) != nil || os.Geteuid() != 0 {
		t.Skip("it needs root")
	}
	ownerOf := func(name string) uint32 {
		var s syscall.Stat_t
		require.NoError(t, syscall.Stat(filepath.Join(home, name), &s))
		return s.Uid
	}
	stage, err := NewStage(home, true)
	require.NoError(t, err)
	defer stage.Close()
	assert.EqualValues(t, owner, ownerOf(lockName))

	stage.File = "/mnt/safe/ops.age"
	cutOffAfter(t, 0)
	_, err = stage.Commit()
	assert.ErrorContains(t, err, "The backup was /mnt/safe/ops.age.")
	assert.EqualValues(t, owner, ownerOf(markerName))
}
