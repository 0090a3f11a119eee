package app

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/cmd/internal/config"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
)

// FromScript is the occasion of a question that `countersign ask` has put.
const FromScript = "a script on the host"

const (
	// askLockPrefix is followed by a question's id.
	askLockPrefix = ".ask-"
	lookAtAsks    = 2 * time.Second
)

// AwaitAnswer shows the service, by a lock that dies with this process, that somebody waits for a
// question's answer. Call it in the transaction that stores the question, and done once that is settled.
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
			next = time.Now().Add(lookAtAsks)
			if path := home.Path(entry.Name()); abandoned(path) {
				if err := r.DB.Write(ctx, func(tx *store.Tx) error { return r.withdrawAbandoned(tx, path, id) }); err != nil {
					return next, err
				}
			}
		}
		return next, nil
	})
}

// abandoned errs towards no, as for the lock of another user.
func abandoned(path string) bool {
	held, err := store.Locked(path)
	return err == nil && !held
}

func (r *running) withdrawAbandoned(tx *store.Tx, path, id string) error {
	// The script takes its lock in a transaction, so only a look from within one is final.
	if !abandoned(path) {
		return nil
	}
	p, err := approvals.Get(tx, id)
	if err != nil && !refusal.Is(err) {
		return err
	}
	// A script that died before its commit has left an id that may be another proposal's by now.
	if err == nil && p.Kind() == approvals.Question && p.Trigger == FromScript {
		if err := r.Control.Unask(tx, audit.System("service"), id); err != nil {
			return err
		}
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
