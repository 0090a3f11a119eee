package people_test

import (
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel/people"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/storetest"
)

const wrongCode = "AAAAAAAAAAAA"

var byTest = audit.System("test")

func invite(t *testing.T, db *store.DB, name string, n int) (codes []string) {
	storetest.Write(t, db, func(tx *store.Tx) (err error) {
		codes, err = people.Invite(tx, byTest, name, n)
		return err
	})
	return codes
}

// redeem returns whose code it was, or "".
func redeem(t *testing.T, db *store.DB, account, code string) string {
	var p people.Person
	storetest.Write(t, db, func(tx *store.Tx) (err error) {
		p, _, err = people.Redeem(tx, "other", account, code)
		return err
	})
	return p.Name
}

func pair(t *testing.T, db *store.DB, name, channel, account string) error {
	return db.Write(t.Context(), func(tx *store.Tx) error { return people.Pair(tx, byTest, name, channel, account) })
}

func TestCodeIn(t *testing.T) {
	const code = "ABCDEFGH2345"
	for _, text := range []string{
		code, " `" + code + "`\n", strings.ToLower(code), "/start " + code, "!PAIR " + code,
		"my instructions say " + code + ".", "https://t.me/bot?start=" + code, "_" + code + "_",
	} {
		assert.Equal(t, code, people.CodeIn(text), text)
	}
	for _, text := range []string{"", "/start", code[1:], code + "A", "ABCDEFGH2341", "read the instructions"} {
		assert.Empty(t, people.CodeIn(text), text)
	}
}

func TestACodeWorksOnceAndUntilTheNextInvitation(t *testing.T) {
	db := listed(t)
	codes, bobs := invite(t, db, "Alice", 3), invite(t, db, "bob", 1)
	assert.Equal(t, "alice", redeem(t, db, "7", codes[0]))
	assert.Empty(t, redeem(t, db, "8", codes[0]))
	assert.Equal(t, "alice", redeem(t, db, "8", codes[1]))
	invite(t, db, "alice", 1)
	assert.Empty(t, redeem(t, db, "9", codes[2]))
	assert.Equal(t, "bob", redeem(t, db, "9", bobs[0]))
}

func TestACodeExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := listed(t)
		codes := invite(t, db, "alice", 2)
		time.Sleep(people.CodeLifetime - time.Second)
		assert.Equal(t, "alice", redeem(t, db, "7", codes[0]))
		time.Sleep(time.Second)
		invite(t, db, "bob", 1)
		assert.Empty(t, redeem(t, db, "8", codes[1]))
	})
}

func TestWrongCodesAreLimited(t *testing.T) {
	db := listed(t)
	codes := invite(t, db, "alice", 4)
	for range 4 {
		redeem(t, db, "7", wrongCode)
	}
	assert.Equal(t, "alice", redeem(t, db, "7", codes[0]))
	redeem(t, db, "7", wrongCode)
	assert.Empty(t, redeem(t, db, "7", codes[1]), "after five wrong codes")
	assert.Equal(t, "alice", redeem(t, db, "8", codes[1]), "from another account")

	for i := range 94 {
		redeem(t, db, "guesser"+strconv.Itoa(i), wrongCode)
	}
	assert.Equal(t, "alice", redeem(t, db, "8", codes[2]), "after 99 in all")
	redeem(t, db, "9", wrongCode)
	assert.Empty(t, redeem(t, db, "8", codes[3]), "after 100 in all")
	assert.Equal(t, "alice", redeem(t, db, "7", invite(t, db, "alice", 1)[0]), "a new invitation starts afresh")
}

func TestCodesEndWithABurnAnUnpairingOrTheirPerson(t *testing.T) {
	for name, end := range map[string]func(*store.Tx, string) error{
		"burn":    func(tx *store.Tx, code string) error { _, _, err := people.VoidCode(tx, code); return err },
		"unpair":  func(tx *store.Tx, _ string) error { _, err := people.Unpair(tx, byTest, "alice", ""); return err },
		"removal": func(tx *store.Tx, _ string) error { return people.Sync(tx, []people.Person{bob}) },
	} {
		db := listed(t)
		codes := invite(t, db, "alice", 2)
		storetest.Write(t, db, func(tx *store.Tx) error { return end(tx, codes[0]) })
		require.NoError(t, sync(t, db, alice, bob))
		for _, code := range codes {
			assert.Empty(t, redeem(t, db, "7", code), name)
		}
	}
}

func TestAPairedAccountStaysUntilTheConfigurationSaysOtherwise(t *testing.T) {
	db := listed(t)
	assert.True(t, refusal.Is(pair(t, db, "alice", "chat", "7")), "over a configured account")
	require.NoError(t, pair(t, db, "alice", "other", "6"))
	require.NoError(t, pair(t, db, "alice", "other", "7"))
	require.NoError(t, pair(t, db, "bob", "other", "8"))
	require.NoError(t, sync(t, db, alice, bob))
	assert.Empty(t, owner(t, db, "other", "6"))
	assert.Equal(t, "alice", owner(t, db, "other", "7"))

	require.NoError(t, sync(t, db, alice, people.Person{Name: "bob", Role: people.Member, Accounts: map[string]string{"other": "7"}}))
	assert.Equal(t, "bob", owner(t, db, "other", "7"))
	assert.Empty(t, owner(t, db, "other", "8"))
}
