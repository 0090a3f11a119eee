package journal

import (
	"database/sql"
	"io/fs"
	"path/filepath"
	"testing"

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
