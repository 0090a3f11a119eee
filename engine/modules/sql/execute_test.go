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
		fails := func(statement, want string) {
			assert.Regexp(t, "(?s)nothing was committed: .*"+want, s.execute(statement))
			assert.NoFileExists(t, s.path("data/shop.db-journal"))
			assert.Equal(t, 3, s.orders("1"), statement)
		}
		fails("INSERT OR FAIL INTO orders (id) VALUES (4), (1)", "UNIQUE")
		fails("INSERT INTO items VALUES (99)", "FOREIGN KEY")
		fails("DELETE FROM later; DELETE FROM orders", "no such table")
		fails("; VACUUM INTO '"+s.path("leak")+"'", "VACUUM")
		s.configure(strings.Replace(shopSettings, "description", "timeout = '1s'\ndescription", 1))
		fails(endless+"INSERT INTO orders (note) SELECT i FROM n", "longer than the limit")
		assert.NoFileExists(t, s.path("leak"))
		assert.Zero(t, s.CountRows("proposals WHERE state <> 'failed'"))
	})
}

func TestNobodyIsAskedAboutWhatCannotRun(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		for want, statements := range map[string][]string{
			"a transaction of its own": {"BEGIN", " begin immediate; DELETE FROM orders; COMMIT", "ROLLBACK;", "START TRANSACTION", "-- keep it\n/* now */ COMMIT"},
			"VACUUM is not available":  {"vacuum;"},
			"as one statement": {
				"CREATE TABLE a (b); INSERT INTO a VALUES (1)", "DELETE orders", "DELETE FROM orders WHERE", "DELETE FROM orders WHERE note = 'a", "-- nothing",
				"DELETE FROM orders WHERE id = ?", "ATTACH '" + s.path("leak") + "' AS other", "PRAGMA foreign_keys = OFF",
			},
		} {
			for _, statement := range statements {
				assert.Contains(t, s.call("sql_execute", "sql", statement), want, statement)
			}
		}
		assert.Zero(t, s.CountRows("proposals"))
	})
}

func TestNoLineBreakOrControlCharacterHidesPartOfAStatement(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		s.call("sql_execute", "sql", "DELETE FROM orders WHERE id = 1 -- one\nOR 1 -- ```\r\u202e")
		card := s.Card(Alice).Text
		t.Log(card)
		assert.Regexp(t, `-- one\n.*OR 1`, card)
		assert.NotRegexp(t, "[\r\u202e]", card)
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
