package flow

import (
	"cmp"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/words"
	"countersign/taskboard"
	"countersign/taskboard/taskfile"
)

// problemsListed is how many wrong files one notice names.
const problemsListed = 10

// SyncFiles makes the board match the files in tasks/. A file that is wrong keeps its
// last good definition, and is reported once for each thing that is wrong with it.
func (f *Flow) SyncFiles(tx *store.Tx, files []taskfile.File) error {
	before, err := taskboard.Files(tx)
	if err != nil {
		return err
	}
	for _, seen := range before {
		if !seen.Removed && !slices.ContainsFunc(files, func(file taskfile.File) bool { return file.ID == seen.ID }) {
			if err := f.fileRemoved(tx, seen.ID); err != nil {
				return err
			}
		}
	}
	wrong, err := f.defineAll(tx, files)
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
		if slices.Contains(before, state) {
			continue
		}
		tx.AfterCommit(func() { slog.Error("a task file is wrong", "problem", state.Problem) })
		lines = append(lines, relay.Line("• ", words.Shorten(state.Problem, 600)))
		if err := audit.Append(tx, audit.System("task-file"), "task.file_refused", file.ID, audit.Detail{"cause": state.Problem}); err != nil {
			return err
		}
	}
	if len(lines) == 0 {
		return nil
	}
	headline := relay.Line(relay.Strong("⚠️ " + words.Count(len(lines), "task file") + " not taken"))
	return f.Outbox.Notify(tx, relay.Letter{Kind: relay.Notice, Text: channel.Text{
		relay.Lines(slices.Insert(lines[:min(len(lines), problemsListed)], 0, headline)...),
		relay.Line("A task keeps its last good definition, if it had one, until its file is mended."),
	}})
}

func (f *Flow) fileRemoved(tx *store.Tx, id string) error {
	if err := taskboard.SaveFile(tx, taskboard.FileState{ID: id, Removed: true}); err != nil {
		return err
	}
	// A file that was never right made no task, and its name may be another task's id.
	if t, err := taskboard.Get(tx, id); err != nil || t.ID != id || taskboard.CheckFileID(id) != nil {
		if words.Refused(err) {
			return nil
		}
		return err
	}
	return f.endTask(tx, audit.System("task-file"), id, taskboard.Canceled, taskboard.FileRemoved)
}

// defineAll returns the files that are wrong, by id. One may be blocked by another, so
// it goes round until no more can be defined.
func (f *Flow) defineAll(tx *store.Tx, files []taskfile.File) (wrong []taskfile.File, err error) {
	var left []taskfile.File
	for _, file := range files {
		if file.Err != nil {
			wrong = append(wrong, file)
		} else {
			left = append(left, file)
		}
	}
	for tried := -1; len(left) != tried; {
		var refused []taskfile.File
		for _, file := range left {
			failure, broken := tx.Try(func() error { return f.define(tx, file) })
			if broken != nil {
				return nil, broken
			}
			if file.Err = failure; failure != nil {
				refused = append(refused, file)
			}
		}
		tried, left = len(left), refused
	}
	for _, file := range left {
		file.Err = file.Blame("blocked_by", cmp.Or(cycleThrough(file, left), behindWrongFile(file, slices.Concat(wrong, left)), file.Err))
		wrong = append(wrong, file)
	}
	slices.SortStableFunc(wrong, func(a, b taskfile.File) int { return strings.Compare(a.ID, b.ID) })
	return wrong, nil
}

func (f *Flow) define(tx *store.Tx, file taskfile.File) error {
	by := audit.System("task-file")
	return f.Board().Define(tx, by, file.ID, file.Spec, func(t taskboard.Task) error {
		if t.Kind == taskboard.Recurring { // its runs are tasks of their own, and go on
			return nil
		}
		return f.halt(tx, by, t.ID, "the file of task "+t.ID+" was changed")
	})
}

// cycleThrough finds a cycle among files that are not on the board, which cannot see it.
func cycleThrough(start taskfile.File, files []taskfile.File) error {
	reached := slices.Clone(start.Spec.BlockedBy)
	for i := 0; i < len(reached); i++ {
		if reached[i] == start.ID {
			return words.Refuse("%s needs itself through %s: that is a cycle; remove one blocker", start.ID, strings.Join(reached[:max(i, 1)], ", "))
		}
		if j := slices.IndexFunc(files, func(f taskfile.File) bool { return f.ID == reached[i] }); j >= 0 {
			for _, id := range files[j].Spec.BlockedBy {
				if !slices.Contains(reached, id) {
					reached = append(reached, id)
				}
			}
		}
	}
	return nil
}

func behindWrongFile(file taskfile.File, wrong []taskfile.File) error {
	for _, other := range wrong {
		if slices.Contains(file.Spec.BlockedBy, other.ID) && strings.Contains(file.Err.Error(), strconv.Quote(other.ID)) {
			return words.Refuse("it waits for %s, whose file must be mended first", other.ID)
		}
	}
	return nil
}
