package app

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/cmd/internal/config"
	"countersign/cmd/internal/watch"
	"countersign/store"
	"countersign/store/refusal"
)

// watchHome notices what people and other processes change in the home: the settings, the task files
// and the database. It wakes the workers and the reloader, so that they need not poll.
func (r *running) watchHome(ctx context.Context) {
	home := r.App.Config().Home
	database, err := filepath.EvalSymlinks(home.Database())
	if err != nil {
		database = home.Database()
	}
	var tasks string
	var memory heap
	watch.Run(ctx, func() []string {
		return append(settingsPaths(home, *r.credentialFiles.Load()), home.Tasks(), database+"-wal")
	}, func() {
		r.DB.NoticeOtherWriters(ctx)
		if now := store.Fingerprint(home.Tasks()); now != tasks {
			tasks = now
			r.DB.WakeAll()
		}
		select {
		case r.changed <- struct{}{}:
		default:
		}
		memory.releaseWhenIdle()
	})
}

// FromScript is the trigger of a question from `countersign ask`.
const FromScript = "a script on the host"

const (
	// askLockPrefix is followed by a question's id.
	askLockPrefix = ".ask-"
	askPoll       = 2 * time.Second
)

// AwaitAnswer takes a lock that shows the service that this process waits for a question's answer.
// Call it in the transaction that stores the question, and call done once the question is settled.
func AwaitAnswer(home config.Home, id string) (done func(), err error) {
	path := home.Path(askLockPrefix + id)
	lock, err := store.Lock(path)
	if err != nil {
		return nil, err
	}
	return func() {
		_ = os.Remove(path) // or else the service does
		_ = lock.Close()    // it holds no data
	}, nil
}

// watchAsks withdraws the question of a script that was killed, so that nobody approves what will never happen.
func (r *running) watchAsks(ctx context.Context) {
	home := r.App.Config().Home
	// Another process's write, such as a new question, wakes every worker.
	r.DB.Work(ctx, "asks", func(ctx context.Context) (next time.Time, err error) {
		entries, err := os.ReadDir(string(home))
		if err != nil {
			return next, err
		}
		for _, entry := range entries {
			id, isLock := strings.CutPrefix(entry.Name(), askLockPrefix)
			if !isLock {
				continue
			}
			next = time.Now().Add(askPoll)
			if path := home.Path(entry.Name()); abandoned(path) {
				if err := r.DB.Write(ctx, func(tx *store.Tx) error { return r.withdrawAbandoned(tx, path, id) }); err != nil {
					return next, err
				}
			}
		}
		return next, nil
	})
}

// abandoned reports whether nobody holds the lock. A lock that cannot be tested, such as another user's, counts as held.
func abandoned(path string) bool {
	held, err := store.Locked(path)
	return err == nil && !held
}

func (r *running) withdrawAbandoned(tx *store.Tx, path, id string) error {
	// The script takes its lock in a transaction, so the test is only reliable inside one.
	if !abandoned(path) {
		return nil
	}
	p, err := approvals.Get(tx, id)
	if err != nil && !refusal.Is(err) {
		return err
	}
	// A script that died before its commit has left an id that may be another proposal's by now.
	if err == nil && p.Kind() == approvals.Question && p.Trigger == FromScript {
		if err := r.Control.Unask(tx, byService, id); err != nil {
			return err
		}
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

const (
	// The service is idle once it has allocated less than idleBytes in each of idleSamples intervals.
	idleBytes   = 128 << 10
	idleSamples = 3
	// minReleaseBytes keeps the polling itself from causing a collection more than every few minutes.
	minReleaseBytes = 4 << 20
)

// A heap remembers how much had been allocated at the last sample, and at the last release.
type heap struct {
	last, released uint64
	quietSamples   int
}

// releaseWhenIdle returns unused memory to the system once work has ended. The runtime would keep
// it for minutes, and several MiB for good.
func (h *heap) releaseWhenIdle() {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(allocated)
	now := allocated[0].Value.Uint64()
	h.quietSamples++
	if now-h.last >= idleBytes {
		h.quietSamples = 0
	}
	h.last = now
	if h.quietSamples >= idleSamples && now-h.released > minReleaseBytes {
		debug.FreeOSMemory()
		h.released = now
	}
}
