package enginetest

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/engine/control"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

// Proposal returns the proposal with that id.
func (w *World) Proposal(id string) approvals.Proposal {
	p, err := approvals.Get(w.DB, id)
	require.NoError(w.T, err)
	return p
}

// Task returns the task with that id.
func (w *World) Task(id string) taskboard.Task {
	w.T.Helper()
	t, err := taskboard.Get(w.DB, id)
	require.NoError(w.T, err)
	return t
}

// Subtasks returns the children of a task.
func (w *World) Subtasks(id string) []taskboard.Task {
	children, err := taskboard.Children(w.DB, id, 1000)
	require.NoError(w.T, err)
	return children
}

// ExpectStatus asserts the status of tasks.
func (w *World) ExpectStatus(status taskboard.Status, ids ...string) {
	w.T.Helper()
	for _, id := range ids {
		assert.Equal(w.T, status, w.Task(id).Status, "%s: %s", id, w.Task(id).Result)
	}
}

// RunReport returns the report on a run.
func (w *World) RunReport(id string) control.RunReport {
	r, err := control.ReportOnRun(w.DB, id)
	require.NoError(w.T, err)
	return r
}

// Audited returns the audit entries with that action.
func (w *World) Audited(action string) []audit.Entry {
	entries, err := audit.Latest(w.DB, "", 100_000)
	require.NoError(w.T, err)
	return slices.DeleteFunc(entries, func(e audit.Entry) bool { return e.Action != action })
}

// CountRows counts the rows of a FROM clause.
func (w *World) CountRows(from string) int {
	n, err := store.Value[int](w.DB, `SELECT count(*) FROM `+from)
	require.NoError(w.T, err)
	return n
}

// PlantedDecoy has ops run once, and returns the key in the decoy that this leaves in its workspace.
func (w *World) PlantedDecoy() string {
	w.Say(Carol, DM(Carol), "hello")
	text, err := os.ReadFile(filepath.Join(w.Settings().Get("ops").Workspace(), guard.CanaryFile))
	require.NoError(w.T, err)
	return regexp.MustCompile(`KEY=(\w+)`).FindStringSubmatch(string(text))[1]
}

// OpsIsQuarantined reports whether the guard holds ops.
func (w *World) OpsIsQuarantined() bool {
	held, err := guard.IsQuarantined(w.DB, "ops")
	require.NoError(w.T, err)
	return held
}
