package setup

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"

	"countersign/cmd/internal/config"
	"countersign/store"
	"countersign/store/text"
)

const maxProgressBytes = 1 << 20

// progressFile keeps the finished steps of a set-up that was stopped.
func (w *Wizard) progressFile() string { return w.Home.Path(".init-progress.json") }

// resumable is false for piped answers, whose order must not depend on an earlier run.
func (w *Wizard) resumable() bool { return w.Ask.terminal && !w.Unattended }

func (w *Wizard) wayOn() string {
	if w.resumable() && len(w.tables) > 0 {
		return "The finished steps are kept: run `countersign init` to go on."
	}
	return "Run `countersign init` again; --help lists the flags for unattended use."
}

func (w *Wizard) finish(t table) error {
	if w.tables = append(w.tables, t); !w.resumable() {
		return nil
	}
	data, err := json.Marshal(w.tables)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(w.Home), 0o700); err != nil {
		return err
	}
	return store.WriteFile(w.progressFile(), data)
}

func (w *Wizard) resume(ctx context.Context) error {
	var tables []table
	text, _ := text.ReadFile(w.progressFile(), maxProgressBytes)
	readable := json.Unmarshal([]byte(text), &tables) == nil // if not, the questions are asked again
	tables = slices.DeleteFunc(tables, func(t table) bool { return len(t.Path) == 0 || w.has(t.Path...) })
	if !w.resumable() || !readable || len(tables) == 0 {
		return nil
	}
	var names []string
	for _, t := range tables {
		names = append(names, t.Path[len(t.Path)-1])
	}
	choice, err := w.Ask.Choose(ctx, "Keep the answers from last time ("+strings.Join(names, ", ")+")? yes or no", "yes", "yes", "no")
	if choice == "yes" {
		w.tables = tables
	}
	return err
}

// has reports whether the model's or a channel's table is in the file, or finished.
func (w *Wizard) has(path ...string) bool {
	if slices.ContainsFunc(w.tables, func(t table) bool { return slices.Equal(t.Path, path) }) {
		return true
	}
	return w.old != nil && (len(path) == 1 || slices.ContainsFunc(w.old.Channels, func(ch config.Channel) bool {
		return ch.Name == path[1] || ch.Kind.Name == path[1]
	}))
}
