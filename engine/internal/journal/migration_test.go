package journal

import (
	"database/sql"
	"encoding/json"
	"io/fs"
	"path/filepath"
	"testing"

	"countersign/engine/model"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOutcomesThatWaitedThroughTheUpgradeBecomeNews(t *testing.T) {
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "c.db"))
	require.NoError(t, err)
	defer db.Close()
	script, err := fs.ReadFile(Schema, "migrations/0004_news.sql")
	require.NoError(t, err)
	_, err = db.Exec(`CREATE TABLE inputs (id, parent_run, author, text); INSERT INTO inputs VALUES
		('result', 'r1', '', '[Countersign] Your deploy call p1 (Deploy) was approved by alice; it is done.'),
		('subtask', 'r1', '', '[Countersign] Task t2 (for research) is done. Its result: x'),
		('answer', 'r1', 'person:bob', '[Countersign] Task t3 (for @bob) is done. The answer: x'),
		('nudge', 'r1', '', '[Countersign] Task t1: This task has stalled.'),
		('typed', '', '', '[Countersign] Your deploy call p1 was approved.');` + string(script))
	require.NoError(t, err)
	var news string
	require.NoError(t, db.QueryRow(`SELECT group_concat(id) FROM inputs WHERE news`).Scan(&news))
	assert.Equal(t, "result,subtask", news)
}

func TestStoredReasoningBecomesAnExtraField(t *testing.T) {
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "c.db"))
	require.NoError(t, err)
	defer db.Close()
	script, err := fs.ReadFile(Schema, "migrations/0007_provider_fields.sql")
	require.NoError(t, err)
	const details, other = `[{"text":"a \u003c \"b\"","n":1.0}]`, `{"role":"assistant","calls":[{"arguments":"{\"reasoning\":1}"}]}`
	_, err = db.Exec(`CREATE TABLE messages (role, body); INSERT INTO messages VALUES
		('assistant', '{"role":"assistant","content":"x","reasoning":` + details + `,"model":"m"}'),
		('assistant', '{"role":"assistant","reasoning":[]}'), ('assistant', '` + other + `'), ('assistant', '{"reasoning":');` + string(script))
	require.NoError(t, err)
	bodies := make([]string, 4)
	for i := range bodies {
		require.NoError(t, db.QueryRow(`SELECT body FROM messages WHERE rowid = ?`, i+1).Scan(&bodies[i]))
	}
	for i, want := range []model.Message{
		{Role: model.RoleAssistant, Content: "x", Extra: `{"reasoning_details":` + details + `}`, Model: "m"},
		{Role: model.RoleAssistant, Extra: `{"reasoning_details":[]}`},
	} {
		var e Entry
		require.NoError(t, json.Unmarshal([]byte(bodies[i]), &e))
		assert.Equal(t, want, e.Message)
	}
	assert.Equal(t, []string{other, `{"reasoning":`}, bodies[2:], "other rows stay, even a damaged one")
}

func TestTasksThatWereReopenedBeforeTheUpgradeGetTheirEarlierCost(t *testing.T) {
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "c.db"))
	require.NoError(t, err)
	defer db.Close()
	script, err := fs.ReadFile(Schema, "migrations/0008_earlier_attempts.sql")
	require.NoError(t, err)
	_, err = db.Exec(`CREATE TABLE tasks (id, parent, spent, earlier_spent DEFAULT 0); CREATE TABLE runs (task, cost_nano, fees_nano);
		INSERT INTO tasks (id, parent, spent) VALUES ('top', '', 61), ('reopened', 'top', 5), ('a', 'reopened', 20), ('b', 'reopened', 20), ('pruned', '', 9);
		INSERT INTO runs VALUES ('top', 1, 0), ('reopened', 12, 3), ('reopened', 5, 0), ('a', 20, 0), ('b', 20, 0), ('pruned', 4, 0), ('', 70, 0);` + string(script))
	require.NoError(t, err)
	var earlier string
	require.NoError(t, db.QueryRow(`SELECT group_concat(id || '=' || earlier_spent, ' ') FROM tasks`).Scan(&earlier))
	assert.Equal(t, "top=0 reopened=55 a=0 b=0 pruned=0", earlier)
}
