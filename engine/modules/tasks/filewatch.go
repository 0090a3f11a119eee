package tasks

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/scrub"
	"countersign/taskboard/taskfile"
)

// taskFilesSettle is how long a change must have stood, so that a file is not taken half written.
const taskFilesSettle = time.Second

// taskFiles keeps the board in step with the folder tasks/.
type taskFiles struct {
	*module.Host
	// last is what the folder has looked like since a time.
	last  string
	since time.Time
	// What the last sync saw. An agent or person that is added can make a file right.
	synced         string
	syncedSettings *instance.Settings
	problem        string
}

// Start implements [module.Worker]. It reads the files before anything runs, so that nothing runs
// by a definition that has changed since.
func (Module) Start(ctx context.Context, h *module.Host) func() {
	if h.Settings().TasksDir == "" {
		return nil
	}
	files := &taskFiles{Host: h}
	files.sync(ctx)
	return func() { h.DB.Work(ctx, "task-files", files.step) }
}

func (w *taskFiles) step(ctx context.Context) (time.Time, error) {
	if now := store.Fingerprint(w.Settings().TasksDir); now != w.last {
		w.last, w.since = now, time.Now()
	}
	if w.last == w.synced && w.Settings() == w.syncedSettings {
		return time.Time{}, nil
	}
	if settled := w.since.Add(taskFilesSettle); settled.After(time.Now()) {
		return settled, nil
	}
	w.sync(ctx)
	return time.Now().Add(taskFilesSettle), nil
}

func (w *taskFiles) sync(ctx context.Context) {
	dir, settings := w.Settings().TasksDir, w.Settings()
	err := os.MkdirAll(dir, 0o700)
	seen := store.Fingerprint(dir)
	names, namesErr := w.Workflow.Names(w.DB)
	files, readErr := taskfile.ReadDir(dir, taskfile.Context{Names: names, Zone: settings.Zone, DefaultAgent: settings.Default})
	if store.Fingerprint(dir) != seen {
		return
	}
	refuseSecretNames(files, w.DB.Secrets)
	// A folder that cannot be read is not an empty one.
	if err = errors.Join(err, namesErr, readErr); err == nil {
		err = w.DB.Write(ctx, func(tx *store.Tx) error { return w.syncFiles(tx, files) })
	}
	if err == nil {
		w.synced, w.syncedSettings, w.problem = seen, settings, ""
		return
	}
	if ctx.Err() != nil || err.Error() == w.problem {
		return
	}
	w.problem = err.Error()
	notice := relay.Outgoing{Kind: relay.Notice, Text: channel.Plain("⚠️ The task files cannot be read, so their tasks stay as they were: " + w.problem)}
	err = errors.Join(err, w.DB.Write(ctx, func(tx *store.Tx) error { return w.Outbox.Notify(tx, notice) }))
	slog.Error("the task files cannot be read", "error", err)
}

// leastSecretInName is the length from which a secret in a file's name is no coincidence.
const leastSecretInName = 16

// refuseSecretNames marks as wrong each file whose name holds a secret. The name would become
// the task's id, which is stored and shown everywhere.
func refuseSecretNames(files []taskfile.File, secrets *scrub.Scrubber) {
	for i, f := range files {
		name := filepath.Base(f.Path)
		if !slices.ContainsFunc(secrets.Find(name), func(s scrub.Span) bool { return s.End-s.Start >= leastSecretInName }) {
			continue
		}
		masked := taskfile.File{Path: secrets.Scrub(f.Path), ID: strings.ToLower(strings.TrimSuffix(secrets.Scrub(name), ".md"))}
		masked.Err = masked.Blame("", refusal.Errorf("the file's name holds a secret, and would become the task's id; rename the file"))
		files[i] = masked
	}
}
