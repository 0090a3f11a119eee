package audit_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

func appendRows(t *testing.T, db *store.DB, n int) {
	storetest.Write(t, db, func(tx *store.Tx) error {
		for range n {
			detail := audit.Detail{"reason": "token hunter2-hunter2", "actor": "person:root"}
			if err := audit.Append(tx, audit.Person("alice", "telegram", "event:7"), "proposal.rejected", "p1", detail); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestRowsAreAttributedScrubbedAndChained(t *testing.T) {
	db := storetest.Open(t, audit.Schema)
	db.Secrets.Add("hunter2-hunter2")
	appendRows(t, db, 1200)

	head, err := audit.Verify(db)
	require.NoError(t, err)
	assert.EqualValues(t, 1200, head.ID)
	assert.Equal(t, audit.Actor{Name: "person:alice", Channel: "telegram", Origin: "event:7"}, head.Actor)
	assert.JSONEq(t, `{"reason": "token [secret]", "actor": "person:root"}`, string(head.Detail))

	latest, err := audit.Latest(db, "p1", 2)
	require.NoError(t, err)
	assert.Equal(t, head, latest[1])
	assert.Equal(t, latest[0].Hash, head.Prev)
}

func TestTamperingIsRefusedAndThenFound(t *testing.T) {
	for statement, want := range map[string]string{
		`UPDATE audit SET actor = 'person:bob' WHERE id = 2`:                         "row 2 was changed",
		`UPDATE audit SET at = at + 1 WHERE id = 3`:                                  "row 3 was changed",
		`UPDATE audit SET actor = 'person:alicet', channel = 'elegram' WHERE id = 1`: "row 1 was changed",
		`UPDATE audit SET detail = 'not even JSON' WHERE id = 2`:                     "row 2 was changed",
		`DELETE FROM audit WHERE id = 2`:                                             "row 2 is missing",
		`DELETE FROM audit WHERE id = 3`:                                             "row 3 is missing",
		`DELETE FROM audit`:                                                          "row 1 is missing",
	} {
		db := storetest.Open(t, audit.Schema)
		appendRows(t, db, 3)
		tamper := func(tx *store.Tx) error { return tx.Exec(statement) }
		require.ErrorContains(t, db.Write(t.Context(), tamper), "append-only")

		storetest.Write(t, db, func(tx *store.Tx) error {
			require.NoError(t, tx.Exec(`DROP TRIGGER audit_no_update`))
			require.NoError(t, tx.Exec(`DROP TRIGGER audit_no_delete`))
			return tamper(tx)
		})
		_, err := audit.Verify(db)
		require.ErrorContains(t, err, want, statement)

		appendRows(t, db, 1)
		_, err = audit.Verify(db)
		assert.ErrorContains(t, err, want, "later rows do not hide: "+statement)
	}
}

func TestStringsAreScrubbedAtAnyDepth(t *testing.T) {
	const secret = "hunter2<hunter2"
	type named string
	db := storetest.Open(t, audit.Schema)
	db.Secrets.Add(secret, "123456")
	storetest.Write(t, db, func(tx *store.Tx) error {
		return audit.Append(tx, audit.System("test"), "backup.made", "", audit.Detail{
			"list": []string{"a " + secret}, "table": map[string]any{"k": secret}, "named": named(secret), "cost": 123456, "none": nil,
		})
	})
	head, err := audit.Verify(db)
	require.NoError(t, err)
	assert.JSONEq(t, `{"list": ["a [secret]"], "table": {"k": "[secret]"}, "named": "[secret]", "cost": 123456, "none": null}`, string(head.Detail))
}
