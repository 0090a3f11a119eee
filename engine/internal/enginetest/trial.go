package enginetest

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/control"
	"countersign/engine/internal/trial"
	"countersign/store"
	"countersign/taskboard"
)

// Trial gives an agent a trial from the CLI, and returns the report.
func (w *World) Trial(id, prompt string) string {
	var submitted control.Submitted
	require.NoError(w.T, w.ActVia("cli", "", func(tx *store.Tx, by control.Actor) (err error) {
		submitted, err = w.Control.Submit(tx, by, control.Work{Task: trial.Spec(id, prompt), Trial: true})
		return err
	}))
	w.ExpectStatus(taskboard.Done, submitted.Task.ID)
	return w.Task(submitted.Task.ID).Result
}

// ExpectDryRun gives ops a trial with one order. It asserts the outcome that the report names,
// that the [World.Snapshot] is unchanged, and that nothing left the instance.
func (w *WebWorld) ExpectDryRun(order, outcome string, moduleTables ...string) {
	w.T.Helper()
	before, acted := w.Snapshot(moduleTables...), w.Acted()
	assert.Contains(w.T, w.Trial("ops", order), "• "+outcome+":", order)
	require.Equal(w.T, before, w.Snapshot(moduleTables...), order)
	require.Equal(w.T, acted, w.Acted(), order)
}

// Snapshot returns every file of the agents, and every row that a dry run must leave alone:
// those of the core's tables, and of the modules' tables that are named.
func (w *World) Snapshot(moduleTables ...string) map[string]any {
	state := map[string]any{}
	require.NoError(w.T, filepath.WalkDir(filepath.Dir(w.Dir), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !strings.Contains(path, "countersign.db") {
			text, _ := os.ReadFile(path) // a folder counts by its name
			state[path] = string(text)
		}
		return err
	}))
	tables := map[string]string{"tasks": "origin ->> 'trial' IS NULL"}
	for _, table := range append([]string{"outbox", "proposals", "grants", "findings", "agent_messages", "task_comments", "attachments"}, moduleTables...) {
		tables[table] = "1"
	}
	for table, only := range tables {
		columns, err := store.Value[string](w.DB, `SELECT group_concat('quote("' || name || '")', ' || ') FROM pragma_table_info(?)`, table)
		require.NoError(w.T, err, table)
		state[table], err = store.Values[string](w.DB, `SELECT `+columns+` FROM `+table+` WHERE `+only)
		require.NoError(w.T, err, table)
	}
	return state
}
