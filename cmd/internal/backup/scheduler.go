package backup

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

const (
	// settleTime keeps a backup away from the service's start.
	settleTime = 10 * time.Minute
	retryAfter = time.Hour
	longestRun = 6 * time.Hour
)

var bySystem = audit.System("backup")

// A Scheduler makes the automatic backups. People are told once when they fail or are
// overdue, and once when they work again.
type Scheduler struct {
	DB     *store.DB
	Outbox *relay.Outbox
	// Settings returns those in force.
	Settings func() (Source, Config)
}

// Run works until ctx ends.
func (k Scheduler) Run(ctx context.Context) {
	started := time.Now()
	// Putting settings in force wakes every worker.
	var reminder sync.WaitGroup
	defer reminder.Wait()
	reminder.Go(func() {
		k.DB.Work(ctx, "recovery-key", func(ctx context.Context) (time.Time, error) { return k.askForKey(ctx, started) })
	})
	k.DB.Work(ctx, "backups", func(ctx context.Context) (time.Time, error) { return k.step(ctx, started) })
}

func (k Scheduler) step(ctx context.Context, started time.Time) (time.Time, error) {
	source, c := k.Settings()
	r, err := readRecord(k.DB)
	now := time.Now()
	switch {
	case err != nil || !c.Enabled && r.trouble == "":
		return time.Time{}, err
	case !c.Enabled:
		return time.Time{}, k.DB.Write(ctx, func(tx *store.Tx) error { return audit.Append(tx, bySystem, off, subject, nil) })
	}
	wayIn, err := source.wayIn()
	if err != nil {
		return time.Time{}, err
	}
	due, every := started.Add(min(settleTime, c.Every)), c.Every
	if c.Passphrase == "" && wayIn != "" && wayIn != r.opensWith {
		every = 0 // a new recovery key or passphrase opens no backup yet
	}
	for _, wait := range []struct {
		from time.Time
		span time.Duration
	}{{r.madeAt, every}, {r.failedAt, min(retryAfter, c.Every)}} {
		// A time in the future is from a clock that has been set back since.
		if until := wait.from.Add(wait.span); !wait.from.After(now) && until.After(due) {
			due = until
		}
	}
	switch {
	case !due.After(now):
		return now, k.attempt(ctx, source, c, r)
	case r.trouble == "" && now.After(r.overdueAt(c)):
		// Said now, as a service that never stays up long enough would never come to it.
		cause := "The automatic backup is overdue: there has been none for " + text.Duration(now.Sub(r.since)) + "."
		return due, k.DB.Write(ctx, func(tx *store.Tx) error {
			return k.report(tx, r, overdue, cause, "The next is due in "+text.Duration(due.Sub(now))+", if the service stays up.")
		})
	}
	return due, nil
}

func (k Scheduler) attempt(ctx context.Context, source Source, c Config, r record) error {
	limited, cancel := context.WithTimeoutCause(ctx, longestRun, errors.New("it took longer than "+text.Duration(longestRun)))
	defer cancel()
	var receipt Receipt
	failure := store.CatchPanic(func() (err error) {
		receipt, err = source.automatic(limited, c)
		return err
	})
	if failure != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return k.DB.WriteRetry(ctx, func(tx *store.Tx) error {
		if failure != nil {
			slog.Error("the automatic backup failed", "error", failure)
			return k.report(tx, r, failed, "The automatic backup failed: "+text.Line(tx.Scrub(failure.Error()), 500)+".",
				"Earlier backups are kept, and it is tried again every "+text.Duration(min(retryAfter, c.Every))+". You will be told when it works.")
		}
		if err := receipt.Record(tx, bySystem, subject); err != nil || r.trouble == "" {
			return err
		}
		return k.Outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Plain("Automatic backups work again.")})
	})
}

func (k Scheduler) report(tx *store.Tx, r record, action, cause, outlook string) error {
	// A failure is news to those who have only heard that it is late.
	told := r.trouble != "" && (action == overdue || !r.failedAt.IsZero())
	if err := audit.Append(tx, bySystem, action, subject, audit.Detail{"cause": cause}); err != nil || told {
		return err
	}
	return k.Outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Plain("⚠️ " + cause + " " + outlook)})
}
