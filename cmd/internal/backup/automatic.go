package backup

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"filippo.io/age"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/cmd/internal/backup/archive"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/store/vault"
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
func (s Scheduler) Run(ctx context.Context) {
	started := time.Now()
	// Both steps run again after each reload, because that wakes every worker.
	var reminder sync.WaitGroup
	defer reminder.Wait()
	reminder.Go(func() {
		s.DB.Work(ctx, "recovery-key", func(ctx context.Context) (time.Time, error) { return s.askForKey(ctx, started) })
	})
	s.DB.Work(ctx, "backups", func(ctx context.Context) (time.Time, error) { return s.step(ctx, started) })
}

func (s Scheduler) step(ctx context.Context, started time.Time) (time.Time, error) {
	source, c := s.Settings()
	h, err := readHistory(s.DB)
	now := time.Now()
	switch {
	case err != nil:
		return time.Time{}, err
	case !c.Enabled && h.trouble == "":
		return time.Time{}, nil
	case !c.Enabled:
		return time.Time{}, s.DB.Write(ctx, func(tx *store.Tx) error { return audit.Append(tx, bySystem, off, subject, nil) })
	}
	wayIn, err := source.recoveryRecipients()
	if err != nil {
		return time.Time{}, err
	}
	due, every := started.Add(min(settleTime, c.Every)), c.Every
	if c.Passphrase == "" && wayIn != "" && wayIn != h.opensWith {
		every = 0 // a new recovery key or passphrase opens no backup yet
	}
	for _, wait := range []struct {
		from time.Time
		span time.Duration
	}{{h.madeAt, every}, {h.failedAt, min(retryAfter, c.Every)}} {
		// A time in the future is from a clock that has been set back since.
		if until := wait.from.Add(wait.span); !wait.from.After(now) && until.After(due) {
			due = until
		}
	}
	switch {
	case !due.After(now):
		return now, s.attempt(ctx, source, c, h)
	case h.trouble == "" && now.After(h.overdueAt(c)):
		// This is reported before the attempt, which a service that keeps restarting would never reach.
		cause := "The automatic backup is overdue: there has been none for " + text.Duration(now.Sub(h.since)) + "."
		return due, s.DB.Write(ctx, func(tx *store.Tx) error {
			return s.report(tx, h, overdue, cause, "The next is due in "+text.Duration(due.Sub(now))+", if the service stays up.")
		})
	}
	return due, nil
}

func (s Scheduler) attempt(ctx context.Context, source Source, c Config, h history) error {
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
	return s.DB.WriteRetry(ctx, func(tx *store.Tx) error {
		if failure != nil {
			slog.Error("the automatic backup failed", "error", failure)
			return s.report(tx, h, failed, "The automatic backup failed: "+text.Line(tx.Scrub(failure.Error()), 500)+".",
				"Earlier backups are kept, and it is tried again every "+text.Duration(min(retryAfter, c.Every))+". You will be told when it works.")
		}
		if err := receipt.Record(tx, bySystem, subject); err != nil {
			return err
		}
		if h.trouble == "" {
			return nil
		}
		return s.Outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Plain("Automatic backups work again.")})
	})
}

func (s Scheduler) report(tx *store.Tx, h history, action, cause, outlook string) error {
	// People who have only heard that a backup is overdue are still told when it fails.
	told := h.trouble != "" && (action == overdue || !h.failedAt.IsZero())
	if err := audit.Append(tx, bySystem, action, subject, audit.Detail{"cause": cause}); err != nil {
		return err
	}
	if told {
		return nil
	}
	return s.Outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Plain("⚠️ " + cause + " " + outlook)})
}

const automaticName = "auto-20060102-150405.age"

// automatic makes one automatic backup. Older ones are deleted only once it is verified.
func (s Source) automatic(ctx context.Context, c Config) (r Receipt, err error) {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return r, err
	}
	if err := s.remove(s.matching(func(name string) bool {
		return strings.HasPrefix(name, ".auto-") && strings.HasSuffix(name, ".partial")
	})); err != nil {
		return r, err
	}
	name := time.Now().UTC().Format(automaticName)
	r.File = filepath.Join(s.Dir, name)
	if c.Passphrase != "" {
		defer debug.FreeOSMemory() // scrypt's 256 MiB
		r, err = s.Backup(ctx, r.File, string(c.Passphrase), nil)
	} else {
		r, err = s.withoutPassphrase(ctx, r)
	}
	if err != nil {
		return r, err
	}
	// Names that sort after this one were made before the clock was set back, so they are the oldest.
	others := slices.DeleteFunc(s.automaticNames(), func(other string) bool { return other == name })
	later, _ := slices.BinarySearch(others, name)
	others = slices.Concat(others[later:], others[:later])
	if err := sortAsMade(s.DB, others); err != nil {
		return r, err
	}
	return r, s.remove(others[:max(0, len(others)-c.Keep+1)])
}

// withoutPassphrase writes an archive that opens with backup.key, the recovery key or the recovery passphrase.
// It leaves the master key out, because backup.key is stored in clear beside the database. The database
// holds the master key sealed to the other two.
func (s Source) withoutPassphrase(ctx context.Context, r Receipt) (Receipt, error) {
	own, err := s.ownKey()
	if err != nil {
		return r, err
	}
	if r.opensWith, err = s.recoveryRecipients(); err != nil {
		return r, err
	}
	_, sealed, err := vault.PassphraseKey(s.DB)
	if err != nil {
		return r, err
	}
	lock := archive.Lock{Recipients: append(strings.Fields(r.opensWith), own.Recipient().String()), Sealed: sealed}
	return s.write(ctx, r, lock, nil, func() (string, error) { return "", nil })
}

// recoveryRecipients returns the public halves of the recovery key and the recovery passphrase, or "" without either.
func (s Source) recoveryRecipients() (string, error) {
	key, _, err := vault.FindRecoveryKey(s.DB)
	if err != nil {
		return "", err
	}
	passphrase, _, err := vault.PassphraseKey(s.DB)
	return strings.TrimSpace(key.Recipient + " " + passphrase), err
}

func (s Source) ownKey() (*age.X25519Identity, error) {
	path := filepath.Join(s.Home, keyName)
	key, err := readKey(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	if key, err = age.GenerateX25519Identity(); err != nil {
		return nil, err
	}
	return key, store.WriteFile(path, []byte(key.String()+"\n"))
}

// automaticNames returns the names of the automatic backups, oldest first.
func (s Source) automaticNames() []string { return s.matching(isAutomatic) }

func isAutomatic(name string) bool {
	_, err := time.Parse(automaticName, name)
	return err == nil
}

func (s Source) matching(wanted func(string) bool) (names []string) {
	entries, _ := os.ReadDir(s.Dir) // a folder that cannot be read holds no backup that counts
	for _, entry := range entries {
		if wanted(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}

func (s Source) remove(names []string) (err error) {
	for _, name := range names {
		err = errors.Join(err, os.Remove(filepath.Join(s.Dir, name)))
	}
	return err
}
