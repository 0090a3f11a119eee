package engine

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/store"
	"countersign/taskboard/taskfile"
)

// taskFilesSettle is how long a change must have stood, so that a file is not taken half written.
const taskFilesSettle = time.Second

// taskFiles keeps the board in step with the folder tasks/.
type taskFiles struct {
	*Engine
	// last is what the folder has looked like since a time.
	last  string
	since time.Time
	// What the last sync saw. An agent or person that is added can make a file right.
	synced         string
	syncedRegistry *agent.Registry
	problem        string
}

func (w *taskFiles) step(ctx context.Context) (time.Time, error) {
	if now := store.Fingerprint(w.parts.TasksDir); now != w.last {
		w.last, w.since = now, time.Now()
	}
	if w.last == w.synced && w.parts.Agents() == w.syncedRegistry {
		return time.Time{}, nil
	}
	if settled := w.since.Add(taskFilesSettle); settled.After(time.Now()) {
		return settled, nil
	}
	w.sync(ctx)
	return time.Now().Add(taskFilesSettle), nil
}

func (w *taskFiles) sync(ctx context.Context) {
	dir, registry := w.parts.TasksDir, w.parts.Agents()
	err := os.MkdirAll(dir, 0o700)
	seen := store.Fingerprint(dir)
	names, namesErr := w.flow.Names(w.db)
	files, readErr := taskfile.ReadDir(dir, taskfile.Context{Names: names, Zone: registry.Zone, DefaultAgent: registry.Default})
	if store.Fingerprint(dir) != seen {
		return
	}
	refuseSecretNames(files, w.db.Secrets)
	// A folder that cannot be read is not an empty one.
	if err = errors.Join(err, namesErr, readErr); err == nil {
		err = w.db.Write(ctx, func(tx *store.Tx) error { return w.flow.SyncFiles(tx, files) })
	}
	if err == nil {
		w.synced, w.syncedRegistry, w.problem = seen, registry, ""
		return
	}
	if ctx.Err() != nil || err.Error() == w.problem {
		return
	}
	w.problem = err.Error()
	notice := relay.Outgoing{Kind: relay.Notice, Text: channel.Plain("⚠️ The task files cannot be read, so their tasks stay as they were: " + w.problem)}
	err = errors.Join(err, w.db.Write(ctx, func(tx *store.Tx) error { return w.parts.Outbox.Notify(tx, notice) }))
	slog.Error("the task files cannot be read", "error", err)
}
