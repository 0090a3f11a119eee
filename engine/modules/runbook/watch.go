package runbook

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"countersign/approvals"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/scrub"
	"countersign/store/text"
)

const (
	// latestBytes is how much of a running command's output is stored.
	latestBytes = 8 << 10
	// windowBytes is what is searched for secrets, which may begin long before the part that is shown.
	windowBytes = 64 << 10
	// The output is stored every second at first. That slows to longestLag, as each time is a write to the disk.
	shortestLag, longestLag = time.Second, 5 * time.Second
	// markEvery is how often the workspace files that a command has written so far are marked.
	markEvery = time.Minute
)

// killedBy is the cause with which a person's kill ends a command's context.
type killedBy string

func (k killedBy) Error() string { return "it was killed by " + string(k) }

// A window keeps the end of what is written to it. It is safe for concurrent use.
type window struct {
	mu      sync.Mutex // guards the rest
	end     []byte
	written int64
}

func (w *window) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.end, w.written = append(w.end, p...), w.written+int64(len(p))
	// Letting it grow to twice its size keeps the copying linear.
	if len(w.end) > 2*windowBytes {
		w.end = w.end[:copy(w.end, w.end[len(w.end)-windowBytes:])]
	}
	return len(p), nil
}

// latest returns the last whole lines without any part of a secret, unless no more than seen bytes have been written.
func (w *window) latest(secrets *scrub.Scrubber, seen int64) (lines string, written int64) {
	w.mu.Lock()
	if written = w.written; written != seen {
		lines = string(w.end)
	}
	w.mu.Unlock()
	if int64(len(lines)) < written {
		lines = secrets.Tail(lines)
	}
	return lastLines(secrets.Scrub(strings.ToValidUTF8(secrets.SoFar(lines), "\uFFFD")), latestBytes), written
}

// lastLines returns the end of a text within that many bytes, from the start of a line if there is one.
func lastLines(content string, bytes int) string {
	if content = strings.TrimRight(content, "\r\n"); len(content) <= bytes {
		return content
	}
	content = content[len(content)-bytes:]
	if _, rest, found := strings.Cut(content, "\n"); found {
		return rest
	}
	return strings.ToValidUTF8(content, "")
}

// A watch lets people see and kill one running command.
type watch struct {
	db     *store.DB
	number int64
	// subject is the call's proposal, or its run if it has none.
	subject string
	began   time.Time
	kill    context.CancelCauseFunc
	// mark marks the files that the command has written.
	mark func(context.Context) error

	printed  window
	stored   int64
	markedAt time.Time
}

// start lists a command as running until stop is called. The context that it returns ends when a person kills the command.
func (w *watch) start(ctx context.Context, db *store.DB, c tool.Call, name string, argv []string, limit time.Duration) (_ context.Context, stop func(), err error) {
	w.db, w.began, w.markedAt = db, time.Now(), time.Now()
	err = db.Write(ctx, func(tx *store.Tx) (err error) {
		w.subject = c.Run
		if c.Approved {
			w.subject, _, err = approvals.OpenFor(tx, approvals.Action{Agent: c.Agent, Tool: toolName(name), Args: c.Args, Precondition: c.Precondition})
		}
		if err != nil {
			return err
		}
		w.number, err = store.Value[int64](tx, `INSERT INTO running_commands (subject, command, started_at, ends_by) VALUES (?, ?, ?, ?) RETURNING number`,
			w.subject, tx.Scrub(text.Command(argv)), tx.Now, tx.Now.Add(limit))
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	killable, kill := context.WithCancelCause(ctx)
	w.kill = kill
	var watcher sync.WaitGroup
	watcher.Go(func() { db.Work(killable, killTopic, w.step) })
	return killable, func() {
		kill(nil)
		watcher.Wait()
		err := db.WriteRetry(ctx, func(tx *store.Tx) error { return tx.Exec(`DELETE FROM running_commands WHERE number = ?`, w.number) })
		if err != nil {
			slog.Error("a command that has ended stays listed until the next start", "error", err)
		}
	}, nil
}

func (w *watch) step(ctx context.Context) (time.Time, error) {
	killer, err := store.Value[string](w.db, `SELECT killed_by FROM running_commands WHERE number = ?`, w.number)
	if err != nil {
		return time.Time{}, err
	}
	if killer != "" {
		w.kill(killedBy(killer))
		return time.Time{}, nil
	}
	if lines, written := w.printed.latest(w.db.Secrets, w.stored); written != w.stored {
		err := w.db.Write(ctx, func(tx *store.Tx) error {
			return tx.Exec(`UPDATE running_commands SET latest = ? WHERE number = ?`, lines, w.number)
		})
		if err != nil {
			return time.Time{}, err
		}
		w.stored = written
	}
	if time.Since(w.markedAt) >= markEvery {
		w.markedAt = time.Now()
		if err := w.mark(ctx); err != nil {
			return time.Time{}, err
		}
	}
	return time.Now().Add(min(max(time.Since(w.began)/60, shortestLag), longestLag)), nil
}
