package approvals_test

import (
	"database/sql"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/scrub"
	"countersign/store/storetest"
)

func TestConsentFromFormat1EndsWithTheAccountThatGaveIt(t *testing.T) {
	path, schemas := filepath.Join(t.TempDir(), "c.db"), []store.Schema{audit.Schema, people.Schema, relay.Schema, approvals.Schema}
	old, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	for _, schema := range schemas {
		files, err := fs.Glob(schema, "migrations/0001_*.sql")
		require.NoError(t, err)
		for _, file := range files {
			script, err := fs.ReadFile(schema, file)
			require.NoError(t, err)
			_, err = old.Exec(string(script))
			require.NoError(t, err)
		}
	}
	_, err = old.Exec(`PRAGMA user_version = 1;
		INSERT INTO people VALUES ('alice', 'approver');
		INSERT INTO accounts VALUES ('telegram', '1', 'alice', 0), ('rocketchat', '2', 'alice', 0);
		INSERT INTO votes VALUES ('p1', 'alice', 'telegram', 1), ('p2', 'alice', 'cli', 1);
		INSERT INTO grants (agent, tool, scope, granted_by, created_at) VALUES ('ops', 'a', '', 'alice', 1), ('ops', 'b', '', 'alice', 1), ('ops', 'c', '', 'alice', 1);
		DELETE FROM grants WHERE tool = 'c';
		INSERT INTO audit (at, actor, channel, origin, action, subject, detail, prev, hash) VALUES
			(1, 'person:alice', 'telegram', '', 'grant.created', 'g1', '{}', '', ''), (1, 'person:alice', 'rocketchat', '', 'grant.created', 'g2', '{}', '', '')`)
	require.NoError(t, err)
	require.NoError(t, old.Close())

	db, err := store.Open(t.Context(), path, scrub.New(), schemas...)
	require.NoError(t, err)
	defer db.Close()
	storetest.Write(t, db, func(tx *store.Tx) error {
		require.NoError(t, people.Sync(tx, []people.Person{{Name: "alice", Role: people.Approver, Accounts: map[string]string{"rocketchat": "2"}}}))
		revoked, err := approvals.RevokeVoidGrants(tx)
		require.Len(t, revoked, 1)
		assert.Equal(t, "g1", revoked[0].ID)
		return err
	})
	storetest.Write(t, db, func(tx *store.Tx) error {
		next, err := store.Value[int](tx, `INSERT INTO grants (agent, tool, scope, granted_by, created_at) VALUES ('ops', 'd', '', 'alice', 1) RETURNING number`)
		assert.Equal(t, 4, next, "the id of a revoked grant is not given out again")
		return err
	})
	for id, want := range map[string][]string{"p1": {"alice"}, "p2": nil} {
		void, err := approvals.VoidVoters(db, id)
		require.NoError(t, err)
		assert.Equal(t, want, void, id)
	}
}
