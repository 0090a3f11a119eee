package people_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel/people"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

func TestPreviewAgreesWithSync(t *testing.T) {
	listed := func(name string, accounts map[string]string) people.Person {
		return people.Person{Name: name, Role: people.Approver, Accounts: accounts}
	}
	for name, c := range map[string]struct {
		configured     []people.Person
		withoutAccount int
	}{
		"the pairing stays":    {[]people.Person{listed("alice", nil)}, 0},
		"another is given":     {[]people.Person{listed("alice", map[string]string{"chat": "2"})}, 0},
		"it goes to another":   {[]people.Person{listed("alice", nil), listed("bob", map[string]string{"chat": "1"})}, 1},
		"its owner is removed": {[]people.Person{listed("bob", nil)}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			db := storetest.Open(t, audit.Schema, people.Schema)
			storetest.Write(t, db, func(tx *store.Tx) error { return people.Sync(tx, []people.Person{listed("alice", nil)}) })
			storetest.Write(t, db, func(tx *store.Tx) error { return tx.Exec(`INSERT INTO accounts VALUES ('chat', '1', 'alice', 1)`) })

			preview, err := people.Preview(db, c.configured)
			require.NoError(t, err)
			storetest.Write(t, db, func(tx *store.Tx) error { return people.Sync(tx, c.configured) })
			stored, err := people.All(db)
			require.NoError(t, err)
			assert.Equal(t, stored, preview)
			assert.Len(t, people.Checks(preview, []string{"chat"}), c.withoutAccount)
		})
	}
}
