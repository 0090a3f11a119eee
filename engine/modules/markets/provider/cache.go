package provider

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"countersign/store"
)

// An answer is kept for longer than it is fresh, as the last known price.
const (
	keptFor     = 30 * day
	mostAnswers = 2000
	mostBytes   = 32 << 20
)

// Fetched is data together with the time at which the provider gave it.
type Fetched[T any] struct {
	Data T
	At   time.Time

	freshUntil time.Time
}

// isFresh is false for an answer from the future, which a clock that was set back leaves.
func (f Fetched[T]) isFresh() bool {
	return !time.Now().Before(f.At) && time.Now().Before(f.freshUntil)
}

// stored returns what is kept under a key, or the zero value.
func stored[T any](q store.Querier, key string) (Fetched[T], error) {
	fields := func(f *Fetched[T]) []any { return []any{store.JSON(&f.Data), &f.At, &f.freshUntil} }
	f, _, err := store.Maybe(q, fields, `SELECT answer, fetched_at, fresh_until FROM market_answers WHERE key = ?`, key)
	return f, err
}

func keep[T any](ctx context.Context, db *store.DB, key string, f Fetched[T]) error {
	answer, err := json.Marshal(f.Data)
	if err != nil {
		return err
	}
	return db.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		err := tx.Exec(`INSERT INTO market_answers (key, fetched_at, fresh_until, answer) VALUES (?1, ?2, ?3, ?4)
			ON CONFLICT (key) DO UPDATE SET fetched_at = ?2, fresh_until = ?3, answer = ?4`, key, f.At, f.freshUntil, string(answer))
		if err != nil {
			return err
		}
		return tx.Exec(`DELETE FROM market_answers WHERE rowid IN (SELECT rowid FROM (
			SELECT rowid, fetched_at, row_number() OVER newest AS place, sum(octet_length(answer)) OVER newest AS bytes
			FROM market_answers WINDOW newest AS (ORDER BY fetched_at DESC, rowid DESC))
			WHERE fetched_at < ? OR place > ? OR bytes > ?)`, tx.Now.Add(-keptFor), mostAnswers, mostBytes)
	})
}

// hold notes a refusal, so that it is not asked for again at once.
func (c Client) hold(ctx context.Context, key string, kind trouble) error {
	now := time.Now()
	until := now.Add(heldFor[kind])
	if kind == dayQuota {
		until = store.Earliest(until, now.Truncate(day).Add(day))
	}
	return keep(ctx, c.DB, key, Fetched[trouble]{kind, now, until})
}

// held returns the refusal that still stands, if any.
func (c Client) held(q store.Querier, key string) error {
	refusal, err := stored[trouble](q, key)
	if err != nil || !refusal.isFresh() {
		return err
	}
	return refusal.Data
}

// answerKey leaves out the API key, so that a command without it can read the last known prices.
func (c Config) answerKey(what, symbol string) string {
	return c.Provider + " " + c.Address() + " " + what + " " + symbol
}

// cached returns a stored answer if it is fresh, and otherwise what fetch gives. Of several calls for
// the same answer, one fetches while the others wait. Its error has been explained.
func cached[T any](ctx context.Context, c Client, what, symbol string, fetch func() (T, error), freshUntil func(T, time.Time) time.Time) (f Fetched[T], err error) {
	defer func() { err = c.explain(err, symbol) }()
	key, refusalKey := c.answerKey(what, symbol), c.account()+" "+what+" "+symbol
	unlock, err := lock(ctx, c.DB, key)
	if err != nil {
		return f, err
	}
	defer unlock()
	if f, err = stored[T](c.DB, key); err != nil || f.isFresh() {
		return f, err
	}
	if err := c.held(c.DB, refusalKey); err != nil {
		return Fetched[T]{}, err
	}
	data, err := fetch()
	if kind, _ := errors.AsType[trouble](err); heldFor[kind] > 0 && !kind.holdsAll() {
		if err := c.hold(ctx, refusalKey, kind); err != nil {
			return Fetched[T]{}, err
		}
	}
	if err != nil {
		return Fetched[T]{}, err
	}
	now := time.Now().Truncate(time.Millisecond) // as it is stored
	f = Fetched[T]{data, now, freshUntil(data, now)}
	return f, keep(ctx, c.DB, key, f)
}

// lasting is the freshUntil of an answer that is good for a fixed time.
func lasting[T any](d time.Duration) func(T, time.Time) time.Time {
	return func(_ T, now time.Time) time.Time { return now.Add(d) }
}

// locks has a channel for each answer that is being looked up, which is closed afterwards.
var locks sync.Map

func lock(ctx context.Context, db *store.DB, key string) (unlock func(), err error) {
	name, done := [2]any{db, key}, make(chan struct{})
	for {
		other, taken := locks.LoadOrStore(name, done)
		if !taken {
			return func() {
				locks.Delete(name)
				close(done)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
