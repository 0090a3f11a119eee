package people_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel/people"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

func person(name string, role people.Role, account string) people.Person {
	return people.Person{Name: name, Role: role, Accounts: map[string]string{"chat": account}}
}

var alice, bob = person("alice", people.Approver, "1"), person("bob", people.Member, "2")

func sync(t *testing.T, db *store.DB, everyone ...people.Person) error {
	return db.Write(t.Context(), func(tx *store.Tx) error { return people.Sync(tx, everyone) })
}

func listed(t *testing.T) *store.DB {
	db := storetest.Open(t, audit.Schema, people.Schema)
	require.NoError(t, sync(t, db, bob, alice))
	return db
}

func owner(t *testing.T, db *store.DB, channel, account string) string {
	p, _, err := people.ByAccount(db, channel, account)
	require.NoError(t, err)
	return p.Name
}

func TestSyncAuditsOnlyDifferences(t *testing.T) {
	db := listed(t)
	require.NoError(t, sync(t, db, alice, bob))
	require.NoError(t, sync(t, db, people.Person{Name: "bob", Role: people.Approver}))
	require.NoError(t, sync(t, db, people.Person{Name: "bob", Role: people.Approver}))

	entries, err := store.Values[string](db, `SELECT action || ' ' || subject FROM audit ORDER BY rowid`)
	require.NoError(t, err)
	assert.Equal(t, []string{"person.listed alice", "person.listed bob", "person.removed alice", "person.listed bob"}, entries)
	assert.Empty(t, owner(t, db, "chat", "1"))
	assert.Empty(t, owner(t, db, "chat", "2"))
}

func TestSyncLetsAccountsChangeHands(t *testing.T) {
	db := listed(t)
	require.NoError(t, sync(t, db, person("alice", people.Approver, "2"), person("bob", people.Member, "1")))
	assert.Equal(t, "bob", owner(t, db, "chat", "1"))
	assert.Equal(t, "alice", owner(t, db, "chat", "2"))
	assert.Empty(t, owner(t, db, "other", "1"))
}

func TestSyncRefusesASharedAccountAndKeepsTheList(t *testing.T) {
	db := listed(t)
	require.ErrorContains(t, sync(t, db, alice, person("bob", people.Approver, "1")), "bob")
	all, err := people.All(db)
	require.NoError(t, err)
	assert.Equal(t, []people.Person{alice, bob}, all)
}

func TestEmptyListAdmitsNobody(t *testing.T) {
	db := listed(t)
	require.NoError(t, sync(t, db))
	assert.Empty(t, owner(t, db, "chat", "1"))
}

func TestLookUps(t *testing.T) {
	db := listed(t)
	approvers, err := people.Approvers(db)
	require.NoError(t, err)
	assert.Equal(t, []people.Person{alice}, approvers)
	got, err := people.Named(db, "Bob")
	require.NoError(t, err)
	assert.Equal(t, bob, got)
	_, err = people.Named(db, "alise")
	assert.ErrorContains(t, err, "alice")
}

func TestNamesAndRoles(t *testing.T) {
	assert.NoError(t, people.CheckName("zoë.k-2"))
	for _, name := range []string{"", "operator", "a b", "a:b", "-a", strings.Repeat("a", 33)} {
		assert.Error(t, people.CheckName(name), name)
	}
	var role people.Role
	require.NoError(t, role.UnmarshalText([]byte(" Approver")))
	assert.Equal(t, people.Approver, role)
	assert.ErrorContains(t, role.UnmarshalText([]byte("admin")), "not a role")
}
