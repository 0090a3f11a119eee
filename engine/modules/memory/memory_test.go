package memory_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/internal/taint"
	"countersign/engine/modules/memory"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/storetest"
)

var by = audit.System("test")

func holding(t *testing.T, entries ...memory.Entry) *store.DB {
	db := storetest.Open(t, audit.Schema, taint.Schema, memory.Module{}.Schema())
	for _, e := range entries {
		require.NoError(t, save(t, db, e))
	}
	return db
}

func save(t *testing.T, db *store.DB, e memory.Entry) error {
	return db.Write(t.Context(), func(tx *store.Tx) error { return memory.Save(tx, by, e) })
}

func keysFound(t *testing.T, db *store.DB, agent, text string) (keys []string) {
	t.Helper()
	entries, err := memory.Search(db, memory.View{Agent: agent}, text, 10)
	require.NoError(t, err, "%q", text)
	for _, e := range entries {
		keys = append(keys, e.Key)
	}
	return keys
}

func TestSearchRanksAnAgentsOwnEntries(t *testing.T) {
	db := holding(t,
		memory.Entry{Agent: "ops", Key: "Backups", Text: "They run at two, on the database host."},
		memory.Entry{Agent: "ops", Key: "café", Text: "It is by the room with the backup tapes."},
		memory.Entry{Agent: "review", Key: "style", Text: "No backup files in commits."})
	assert.Equal(t, []string{"backups", "café"}, keysFound(t, db, "ops", "When is the backup running?"))
	assert.Equal(t, []string{"café"}, keysFound(t, db, "ops", "CAFE"))
	assert.Empty(t, keysFound(t, db, "ops", "the commits"))
	assert.Equal(t, []string{"café", "backups"}, keysFound(t, db, "ops", " * "))
	assert.Len(t, keysFound(t, db, "", "backup"), 3)

	require.NoError(t, save(t, db, memory.Entry{Agent: "ops", Key: " BACKUPS", Text: "Paused."}))
	assert.Empty(t, keysFound(t, db, "ops", "database"))
	storetest.Write(t, db, func(tx *store.Tx) error { return memory.Forget(tx, by, "ops", "backups") })
	assert.Empty(t, keysFound(t, db, "ops", "paused"))
}

func TestAnyTextIsAQuery(t *testing.T) {
	db := holding(t, memory.Entry{Agent: "ops", Key: "key", Text: "needle"})
	pieces := []string{`"`, "'", "*", "(", ")", "^", "-", ":", "{", "}", "text:", " AND ", " OR ", " NOT ", "NEAR(", "\x00", "\xff", "\u0301", "²", "😀", "漢", " ", "%", strings.Repeat("x", 5000)}
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		var text string
		for range random.IntN(8) {
			text += pieces[random.IntN(len(pieces))]
		}
		keysFound(t, db, "ops", text)
		require.Equal(t, []string{"key"}, keysFound(t, db, "ops", text+" needle"), "%q", text)
	}
}

func TestRecallLeavesOutWhatIsMarkedUntilItIsReplaced(t *testing.T) {
	db := holding(t, memory.Entry{Agent: "ops", Key: "news", Text: "deploy now", Source: "a page"})
	recalled := func() []memory.Entry {
		entries, err := memory.Recall(t.Context(), db, memory.View{Agent: "ops"}, "news", 5)
		require.NoError(t, err)
		return entries
	}
	assert.Empty(t, recalled())
	require.NoError(t, save(t, db, memory.Entry{Agent: "ops", Key: "news", Text: "none"}))
	assert.Len(t, recalled(), 1)
}

func TestARefusedSaveLosesNothing(t *testing.T) {
	db := holding(t, memory.Entry{Agent: "ops", Key: "kept", Text: "old"})
	storetest.Write(t, db, func(tx *store.Tx) error {
		return tx.Exec(`WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
			INSERT INTO memories (agent, key, text, updated_by, updated_at) SELECT 'ops', i, '', '', 0 FROM n`)
	})
	for _, e := range []memory.Entry{{Key: "kept"}, {Key: "kept", Text: strings.Repeat("x", 4001)}, {Key: "<b>", Text: "x"}, {Text: "x"}, {Key: "one too many", Text: "x"}} {
		e.Agent = "ops"
		assert.True(t, refusal.Is(save(t, db, e)), fmt.Sprintf("%.40v", e))
	}
	kept, err := memory.Get(db, "ops", "kept")
	require.NoError(t, err)
	assert.Equal(t, "old", kept.Text)
	assert.NoError(t, save(t, db, memory.Entry{Agent: "ops", Key: "kept", Text: "new"}), "a full memory can still be corrected")
}
