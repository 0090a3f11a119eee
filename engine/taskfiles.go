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

// taskFilePoll is how often the folder is looked at. A change is read once it has stood
// for one such period, so that a file is not taken half written.
const taskFilePoll = time.Second

// taskFiles keeps the board in step with the folder tasks/.
type taskFiles struct {
	*Engine
	// What the last sync saw. An agent or person that is added can make a file right.
	synced       string
	syncedRoster *agent.Roster
	problem      string
}

func (w *taskFiles) watch(ctx context.Context) {
	for last := w.synced; store.Tick(ctx, taskFilePoll); {
		now := store.Fingerprint(w.parts.TasksDir)
		if now == last && (now != w.synced || w.parts.Roster() != w.syncedRoster) {
			w.sync(ctx)
		}
		last = now
	}
}

func (w *taskFiles) sync(ctx context.Context) {
	dir, roster := w.parts.TasksDir, w.parts.Roster()
	err := os.MkdirAll(dir, 0o700)
	seen := store.Fingerprint(dir)
	names, namesErr := w.flow.Names(w.db)
	files, readErr := taskfile.ReadDir(dir, taskfile.Context{Names: names, Zone: roster.Zone, DefaultAgent: roster.Default})
	if store.Fingerprint(dir) != seen {
		return
	}
	// A folder that cannot be read is not an empty one.
	if err = errors.Join(err, namesErr, readErr); err == nil {
		err = w.db.Write(ctx, func(tx *store.Tx) error { return w.flow.SyncFiles(tx, files) })
	}
	if err == nil {
		w.synced, w.syncedRoster, w.problem = seen, roster, ""
		return
	}
	if ctx.Err() != nil || err.Error() == w.problem {
		return
	}
	w.problem = err.Error()
	notice := relay.Letter{Kind: relay.Notice, Text: channel.Plain("⚠️ The task files cannot be read, so their tasks stay as they were: " + w.problem)}
	err = errors.Join(err, w.db.Write(ctx, func(tx *store.Tx) error { return w.parts.Outbox.Notify(tx, notice) }))
	slog.Error("the task files cannot be read", "error", err)
}
