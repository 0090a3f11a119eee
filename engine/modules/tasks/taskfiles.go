package tasks

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/scrub"
	"countersign/store/text"
	"countersign/taskboard"
	"countersign/taskboard/calendar"
	"countersign/taskboard/taskfile"
)

// taskFilesSettle is how long a change must have stood, so that a file is not taken half written.
const taskFilesSettle = time.Second

// taskFiles keeps the board in step with the folders tasks/ and calendars/.
type taskFiles struct {
	*module.Host
	// last is the folders' latest fingerprint, and since is when that was first seen.
	last  string
	since time.Time
	// These are what the last sync saw. New settings call for another, as a new agent or person can make a file valid.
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
	if now := w.fingerprint(); now != w.last {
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
	seen := w.fingerprint()
	names, namesErr := w.Workflow.Names(w.DB)
	checkCall := func(call taskboard.RunbookCall) error { return module.CheckRunbookCall(w.Toolsets(), call) }
	calendars := w.Workflow.Calendars().ReadingOnce()
	files, readErr := taskfile.ReadDir(dir, taskfile.Context{
		Names: names, Zone: settings.Zone, DefaultAgent: settings.Default, CheckCall: checkCall, FindCalendar: w.excusingUsed(calendars.Find),
	})
	if w.fingerprint() != seen {
		return
	}
	refuseSecretNames(files, w.DB.Secrets)
	// A folder that cannot be read is not an empty one.
	if err = errors.Join(err, namesErr, readErr); err == nil {
		err = w.DB.Write(ctx, func(tx *store.Tx) error { return w.syncFiles(tx, files) })
	}
	err = errors.Join(err, w.DB.Write(ctx, func(tx *store.Tx) error {
		return w.Workflow.PastUnreadable(tx, func() error { return calendars.PlanAll(tx) })
	}))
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

func (w *taskFiles) fingerprint() string {
	return store.Fingerprint(w.Settings().TasksDir) + store.Fingerprint(string(w.Settings().Calendars))
}

// excusingUsed keeps task files valid whose calendar was in use when it broke. Their tasks are paused,
// and people are told that once, and not again for each file.
func (w *taskFiles) excusingUsed(find taskboard.FindCalendar) taskboard.FindCalendar {
	waiting := sync.OnceValues(func() ([]taskboard.Task, error) { return taskboard.WithCalendar(w.DB) })
	return func(name string) (*calendar.Calendar, error) {
		c, err := find(name)
		if err == nil {
			return c, nil
		}
		if tasks, _ := waiting(); slices.ContainsFunc(tasks, func(t taskboard.Task) bool { return t.Calendar() == name }) {
			return nil, taskfile.ErrReported
		}
		return nil, err
	}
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

// problemsListed is how many wrong files one notice names.
const problemsListed = 10

// syncFiles makes the board match the files in tasks/. A file that is wrong keeps its
// last good definition, and is reported once for each thing that is wrong with it.
func (w *taskFiles) syncFiles(tx *store.Tx, files []taskfile.File) error {
	before, err := taskboard.Files(tx)
	if err != nil {
		return err
	}
	present, reported := map[string]bool{}, map[taskboard.FileState]bool{}
	for _, file := range files {
		present[file.ID] = true
	}
	for _, seen := range before {
		reported[seen] = true
		if !seen.Removed && !present[seen.ID] {
			if err := w.fileRemoved(tx, seen.ID); err != nil {
				return err
			}
		}
	}
	wrong, err := w.defineAll(tx, files)
	if err != nil {
		return err
	}
	var lines []channel.Block
	for i, file := range wrong {
		state := taskboard.FileState{ID: file.ID, Problem: tx.Scrub(file.Err.Error())}
		if i > 0 && wrong[i-1].ID == file.ID {
			continue
		}
		if err := taskboard.SaveFile(tx, state); err != nil {
			return err
		}
		if reported[state] {
			continue
		}
		tx.AfterCommit(func() { slog.Error("a task file is wrong", "problem", state.Problem) })
		lines = append(lines, relay.Line("• ", text.Shorten(state.Problem, 600)))
		if err := audit.Append(tx, audit.System("task-file"), "task.file_refused", file.ID, audit.Detail{"cause": state.Problem}); err != nil {
			return err
		}
	}
	if len(lines) == 0 {
		return nil
	}
	headline := relay.Line(relay.Strong("⚠️ " + text.Count(len(lines), "task file") + " not taken"))
	return w.Outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Text{
		relay.Lines(slices.Insert(lines[:min(len(lines), problemsListed)], 0, headline)...),
		relay.Line("A task keeps its last good definition, if it had one, until its file is mended."),
	}})
}

func (w *taskFiles) fileRemoved(tx *store.Tx, id string) error {
	if err := taskboard.SaveFile(tx, taskboard.FileState{ID: id, Removed: true}); err != nil {
		return err
	}
	// A file that was never valid made no task, and its name may be another task's id.
	t, err := taskboard.Get(tx, id)
	if err != nil && !refusal.Is(err) {
		return err
	}
	if fromFile := err == nil && t.ID == id && taskboard.CheckFileID(id) == nil; !fromFile {
		return nil
	}
	return w.Workflow.EndTask(tx, audit.System("task-file"), id, taskboard.Canceled, taskboard.FileRemoved)
}

// defineAll defines each file once, after the files that block it, and returns those that are wrong, by id.
func (w *taskFiles) defineAll(tx *store.Tx, files []taskfile.File) (wrong []taskfile.File, err error) {
	isWrong := map[string]bool{}
	for _, group := range taskfile.BlockersFirst(files) {
		for _, file := range group.Files {
			if file.Err == nil {
				failure, broken := tx.Try(func() error { return w.define(tx, file) })
				if broken != nil {
					return nil, broken
				}
				if failure == nil {
					continue
				}
				file.Err = file.Blame("blocked_by", explainRefusal(tx, file, failure, group, isWrong))
			}
			wrong, isWrong[file.ID] = append(wrong, file), true
		}
	}
	slices.SortStableFunc(wrong, func(a, b taskfile.File) int { return strings.Compare(a.ID, b.ID) })
	return wrong, nil
}

func (w *taskFiles) define(tx *store.Tx, file taskfile.File) error {
	by := audit.System("task-file")
	return w.Workflow.Board().Define(tx, by, file.ID, file.Spec, func(t taskboard.Task) error {
		if t.Kind == taskboard.Recurring { // its runs are tasks of their own, and go on
			return nil
		}
		return w.Workflow.Halt(tx, by, t.ID, "the file of task "+t.ID+" was changed")
	})
}

// explainRefusal gives the cause where it lies in other files. The board knows only that a blocker is missing.
func explainRefusal(q store.Querier, file taskfile.File, failure error, group taskfile.Group, isWrong map[string]bool) error {
	if next := group.NextInCycle(file); next != "" {
		return refusal.Errorf("%s needs itself through %s: that is a cycle; remove one blocker", file.ID, next)
	}
	for _, id := range file.Spec.BlockedBy {
		if _, err := taskboard.Get(q, id); isWrong[id] && refusal.Is(err) {
			return refusal.Errorf("it waits for %s, whose file must be mended first", id)
		}
	}
	return failure
}
