package sql_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
)

const pay = "UPDATE orders SET note = 'paid' WHERE id < 3"

func TestAChangeWaitsForItsCard(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		s.call("sql_execute", "sql", pay)
		card := s.Card(Alice)
		t.Log(card.Text)
		assert.Regexp(t, `^🔐 Change the database shop · p1\n`, card.Text)
		assert.Contains(t, card.Text, "Runs: "+pay)
		assert.Contains(t, card.Text, "data/shop.db")
		assert.Equal(t, 1, s.orders("note = 'paid'"))
		s.Press(Alice, card, "Approve")
		assert.Contains(t, s.LastInput(), "Committed: 2 rows affected.")
		assert.Equal(t, 3, s.orders("note = 'paid'"))

		assert.Contains(t, s.execute(endless+"INSERT INTO orders (note) SELECT i FROM n LIMIT 150 RETURNING id"), "It returned more rows than these.")
		assert.Equal(t, 153, s.orders("1"))
		assert.Contains(t, s.execute("CREATE TRIGGER keep BEFORE DELETE ON orders BEGIN SELECT 1; SELECT 2; END;"), "the schema is changed")
	})
}

func TestALongStatementIsShownWhole(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		s.call("sql_execute", "sql", "DELETE FROM orders WHERE id IN (0"+strings.Repeat(",\n0", 700)+") OR 'the end' > ''")
		assert.Contains(t, s.Transcript(DM(Alice)), "OR 'the end' > ''")
	})
}

func TestAFailedChangeLeavesNothing(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		s.configure(strings.Replace(shopSettings, "description", "timeout = '1s'\ndescription", 1))
		for statement, want := range map[string]string{
			"INSERT OR FAIL INTO orders (id) VALUES (4), (1)":     "UNIQUE",
			"INSERT INTO items VALUES (99)":                       "FOREIGN KEY",
			"DELETE FROM orders WHERE id = 1; DELETE FROM orders": "second statement",
			"ATTACH '" + s.path("leak") + "' AS other":            "not available",
			"VACUUM INTO '" + s.path("leak") + "'":                "VACUUM",
			endless + "INSERT INTO orders (note) SELECT i FROM n": "longer than the limit",
		} {
			assert.Regexp(t, "(?s)nothing was committed: .*"+want, s.execute(statement))
			assert.NoFileExists(t, s.path("data/shop.db-journal"))
			assert.Equal(t, 3, s.orders("1"), statement)
		}
		assert.NoFileExists(t, s.path("leak"))
		assert.Zero(t, s.CountRows("proposals WHERE state <> 'failed'"))
		for _, statement := range []string{"BEGIN", " begin immediate; DELETE FROM orders; COMMIT", "ROLLBACK;", "START TRANSACTION"} {
			assert.Contains(t, s.call("sql_execute", "sql", statement), "a transaction of its own")
		}
	})
}

func TestAGrantCoversOneStatementOnOneTarget(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		const add = "INSERT INTO orders (note) VALUES ('again')"
		fresh := func(statement string) {
			s.Say(Carol, Room, "@bot /new")
			s.call("sql_execute", "sql", statement)
		}
		fresh(add)
		assert.Contains(t, s.Card(Alice).Text, "allows only this exact statement on this database")
		s.Press(Alice, s.Card(Alice), "Always allow")
		fresh(add)
		assert.Equal(t, 2, s.orders("note = 'again'"))

		fresh(add + strings.Repeat(" ", 200) + ", ('more')")
		s.Press(Alice, s.Card(Alice), "Reject")
		s.configure(strings.ReplaceAll(shopSettings, "data/shop.db", "books.db"))
		fresh(add)
		s.Press(Alice, s.Card(Alice), "Reject")
		assert.Equal(t, 5, s.orders("1"))
	})
}

func TestAnApprovedChangeKeepsToTheTargetOfItsCard(t *testing.T) {
	for name, change := range map[string]func(shop){
		"no longer leads where the card said": func(s shop) { s.configure(strings.ReplaceAll(shopSettings, "data/shop.db", "books.db")) },
		"leads where the card said; make": func(s shop) {
			require.NoError(s.T, os.Remove(s.path("data/shop.db")))
			require.NoError(s.T, os.Symlink(s.path("books.db"), s.path("data/shop.db")))
		},
		"is read-only":    func(s shop) { s.configure("[databases.shop]\nurl = 'sqlite:data/shop.db'") },
		"has no database": func(s shop) { s.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"sql:books", "sql"} }) },
	} {
		t.Run(name, func(t *testing.T) {
			inShop(t, func(t *testing.T, s shop) {
				s.call("sql_execute", "sql", pay)
				change(s)
				s.Press(Alice, s.Card(Alice), "Approve")
				assert.Contains(t, s.LastInput(), name)
				assert.Equal(t, approvals.Failed, s.Proposal("p1").State)
				assert.Equal(t, 1, s.orders("note = 'paid'"))
			})
		})
	}
}
