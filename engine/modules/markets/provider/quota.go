package provider

import (
	"context"
	"errors"
	"fmt"
	"time"

	"countersign/store"
	"countersign/store/text"
)

const (
	day = 24 * time.Hour
	// window is a minute, and a second more because a request arrives a little after it is counted.
	window = time.Minute + time.Second
)

func (c Client) quotaKey() string { return c.account() + " quota" }

// UsedToday counts the requests since midnight in UTC.
func (c Config) UsedToday(q store.Querier, now time.Time) (int, error) {
	today := now.Truncate(day)
	return store.Value[int](q, `SELECT count(*) FROM market_requests WHERE account = ? AND at >= ? AND at < ?`, c.account(), today, today.Add(day))
}

// takeTurn counts a request, and returns its number once it may be made. It waits only for the next minute's
// quota. If that is taken too, or the day's, it refuses at once.
func (c Client) takeTurn(ctx context.Context) (number int64, err error) {
	var at time.Time
	err = c.DB.Write(ctx, func(tx *store.Tx) error {
		if at, err = c.nextTurn(tx); err != nil {
			return err
		}
		if deadline, has := ctx.Deadline(); at.Sub(tx.Now) > window || has && at.After(deadline) {
			return &Problem{
				Cause:  fmt.Sprintf("The quota of %s a minute at %s is used up.", text.Count(c.PerMinute(), "request"), c.Name()),
				Remedy: "Try again in a minute, or ask for less at once. For a larger plan, the operator can raise market_data.requests_per_minute.", kind: minuteQuota,
			}
		}
		// Rows from the future are left by a clock that was set back.
		if err := tx.Exec(`DELETE FROM market_requests WHERE at < ? OR at > ?`, tx.Now.Add(-day), tx.Now.Add(day)); err != nil {
			return err
		}
		number, err = store.Value[int64](tx, `INSERT INTO market_requests (account, at) VALUES (?, ?) RETURNING number`, c.account(), at)
		return err
	})
	if wait := time.Until(at); err == nil && wait > 0 && !store.Sleep(ctx, wait) {
		return 0, errors.Join(ctx.Err(), c.giveBack(ctx, number))
	}
	return number, err
}

// nextTurn returns when the quota allows the next request.
func (c Client) nextTurn(tx *store.Tx) (time.Time, error) {
	if err := c.held(tx, c.quotaKey()); err != nil {
		return time.Time{}, err
	}
	if c.PerDay() > 0 {
		used, err := c.UsedToday(tx, tx.Now)
		if err != nil {
			return time.Time{}, err
		}
		if used >= c.PerDay() {
			wait := text.Duration(tx.Now.Truncate(day).Add(day).Sub(tx.Now))
			return time.Time{}, &Problem{
				Cause:  fmt.Sprintf("The quota of %s a day at %s is used up.", text.Count(c.PerDay(), "request"), c.Name()),
				Remedy: "It starts anew in " + wait + ". For a larger plan, the operator can raise market_data.requests_per_day.", kind: dayQuota,
			}
		}
	}
	recent, err := store.Values[time.Time](tx, `SELECT at FROM market_requests WHERE account = ? AND at BETWEEN ? AND ? ORDER BY at DESC LIMIT ?`,
		c.account(), tx.Now.Add(-window), tx.Now.Add(window), c.PerMinute())
	at := tx.Now
	if len(recent) > 0 {
		at = latest(at, recent[0].Add(c.spacing()))
	}
	if len(recent) == c.PerMinute() {
		at = latest(at, recent[len(recent)-1].Add(window))
	}
	return at, err
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// giveBack uncounts a request that never reached the provider, so that an outage uses up no quota.
func (c Client) giveBack(ctx context.Context, number int64) error {
	return c.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		return tx.Exec(`DELETE FROM market_requests WHERE number = ?`, number)
	})
}
