package sql_test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
)

const endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "

func TestValuesAreExactAndUnambiguous(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		assert.Contains(t, s.query(`SELECT NULL, '', 'null', 9223372036854775807, '7', 0.1 + 0.2, 2.0, 1e300, x'', x'00ff', CAST(x'ff' AS TEXT), 'a"<' || char(10, 0) || 'é'`),
			`[null,"","null",9223372036854775807,"7",0.30000000000000004,2.0,1e+300,x'',x'00ff',x'ff',"a\"<\n\u0000é"]`+"\n1 row.")
		assert.Contains(t, s.query("SELECT placed, id AS placed FROM orders; -- as stored"), `columns: ["placed","placed"]`+"\n"+`["2026-02-01",1]`+"\n"+`["2026-02-01 10:00",2]`)
		assert.Contains(t, s.query(`SELECT "nte" FROM orders`), "no such column")
		assert.Contains(t, s.query(`SELECT * FROM orders WHERE id = ?`), "has a parameter")
		assert.Contains(t, s.query("SELECT id FROM orders WHERE 0"), "columns: [\"id\"]\n0 rows.")
	})
}

func TestPagesGiveEachRowOnce(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		var seen []string
		for offset := 0; offset >= 0; {
			page := s.query(endless+"SELECT i, printf('%.*c', i * 4, 'x') FROM n LIMIT 230", "offset", offset)
			assert.Less(t, len(page), 26<<10)
			for _, row := range regexp.MustCompile(`(?m)^\[(\d+),`).FindAllStringSubmatch(page, -1) {
				seen = append(seen, row[1])
			}
			offset = -1
			if next := regexp.MustCompile(`with offset (\d+)`).FindStringSubmatch(page); next != nil {
				offset, _ = strconv.Atoi(next[1])
			}
		}
		require.Len(t, seen, 230)
		for i, id := range seen {
			assert.Equal(t, fmt.Sprint(i+1), id)
		}
		assert.Contains(t, s.query(endless+"SELECT i FROM n"), "[100]\nRows 1 to 100, and there are more")
		assert.Contains(t, s.query("SELECT id FROM orders", "limit", 3), "[3]\n3 rows.")
		assert.Contains(t, s.query("SELECT id FROM orders", "offset", 5), "No rows after the first 5.")
	})
}

func TestLongValuesAreMaskedAndThenCut(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		s.change("data/shop.db", "UPDATE orders SET note = printf('%.1990c', '.') || '"+Secret+"' || printf('%.3000c', '.')")
		page := s.query("SELECT note, CAST(note AS BLOB) FROM orders")
		assert.Contains(t, page, `.[secret].."…(4998 bytes in all),"[secret]"]`)
		assert.Contains(t, page, "Values with … are cut")
		assert.NotContains(t, s.query("SELECT note FROM orders", "limit", 1), "…")
		assert.Less(t, len(s.query("SELECT note"+strings.Repeat(", note", 200)+" FROM orders")), 30<<10)
	})
}

func TestAQueryCannotWriteOrReachAnotherFile(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		before, err := os.ReadFile(s.path("data/shop.db"))
		require.NoError(t, err)
		const noQuery, notAllowed = "takes only one statement that reads", "not available"
		for statement, want := range map[string]string{
			"DELETE FROM orders": noQuery,
			"WITH x AS (SELECT 1) DELETE FROM orders RETURNING 1":     noQuery,
			"CREATE TEMP TABLE t (a)":                                 noQuery,
			"COMMIT":                                                  noQuery,
			"VACUUM INTO '" + s.path("leak") + "'":                    noQuery,
			"PRAGMA user_version = 7":                                 noQuery,
			"PRAGMA wal_checkpoint":                                   noQuery,
			"UPDATE sqlite_dbpage SET data = zeroblob(4096)":          "Error",
			"SELECT 1; DELETE FROM orders":                            "second statement",
			"SELECT 1;; /* x */ PRAGMA query_only = OFF":              "second statement",
			"SELECT 1\x00; DELETE FROM orders":                        "NUL",
			"ATTACH '" + s.path("agents/countersign.db") + "' AS own": notAllowed,
			"PRAGMA journal_mode = WAL":                               notAllowed,
			"PRAGMA temp_store_directory = '" + s.home + "'":          notAllowed,
			"PRAGMA hard_heap_limit = 1":                              notAllowed,
			"SELECT load_extension('" + s.path("leak") + "')":         "not authorized",
			"SELECT readfile('" + s.path("books.db") + "')":           "no such function",
			"-- nothing": "no statement",
		} {
			assert.Contains(t, s.query(statement), want, statement)
		}
		after, err := os.ReadFile(s.path("data/shop.db"))
		require.NoError(t, err)
		assert.Equal(t, before, after)
		assert.NoFileExists(t, s.path("leak"))
		assert.Contains(t, s.query("PRAGMA table_info(orders)"), "3 rows.")
	})
}

func TestAQueryIsStoppedAtItsLimits(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		assert.Contains(t, s.query("SELECT zeroblob(17 << 20)"), "row 1 has over 16 MiB")
		assert.Contains(t, s.query("SELECT 1"+strings.Repeat(", CAST(zeroblob(100000000 + id) AS TEXT)", 20)+" FROM orders"), "over 512 MiB of memory")
		assert.Contains(t, s.query("SELECT json_extract('{}', hex(zeroblob(1 << 20)))"), "an error of over 128 KiB")
		s.configure(shopSettings + "[databases.shop2]\nurl = 'sqlite:books.db'\ntimeout = '1s'")
		s.ConfigureOps(func(a *agent.Agent) { a.Tools = append(a.Tools, "sql:shop2") })
		assert.Contains(t, s.query(endless+"SELECT count(*) FROM n", "database", "shop2"), "longer than the limit of 1s")
		// SQLite does not look for an interruption within one call of a function, and this one takes hours.
		assert.Contains(t, s.query("SELECT instr(hex(zeroblob(2e7)), hex(zeroblob(1e7)) || '1')", "database", "shop2"), "longer than the limit of 1s")
	})
}

func TestOnlyTheOperatorsOwnFileIsOpened(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		require.NoError(t, os.MkdirAll(s.path("agents/ops/workspace"), 0o700))
		require.NoError(t, os.MkdirAll(s.path("../crm"), 0o700))
		for _, name := range []string{"countersign.db", "data/twin.db"} {
			s.change(name, shopTables)
		}
		require.NoError(t, os.Link(s.path("data/twin.db"), s.path("data/hard.db")))
		require.NoError(t, os.WriteFile(s.path("data/text.db"), []byte(strings.Repeat("id,note\n", 99)), 0o600))
		for link, target := range map[string]string{
			"data/own.db": "countersign.db", "agents/ops/workspace/x.db": "books.db", "../crm/x.db": "books.db", "data/via.db": "agents/ops/workspace/x.db", "data/fine.db": "books.db",
		} {
			require.NoError(t, os.Symlink(s.path(target), s.path(link)))
		}
		for path, want := range map[string]string{
			"countersign.db": "Countersign's own", "data/own.db": "Countersign's own", "data/../backups/a.db": "Countersign's own", "agents/countersign.db": "Countersign's own",
			"data/hard.db": "hard link", "agents/ops/workspace/x.db": "workspace of the agent ops", "data/via.db": "workspace of the agent ops",
			"../crm/x.db": "workspace of the MCP server crm", "data/none.db": "does not exist", "data": "not a regular file", "data/text.db": "not a database", "data/fine.db": "[3]",
		} {
			s.configure("[databases.shop]\nurl = 'sqlite:" + path + "'")
			assert.Contains(t, s.query("SELECT count(*) FROM orders -- "+path), want, path)
		}
		assert.NoFileExists(t, s.path("data/none.db"))
	})
}

func TestAQuerySeesWhatALiveWriterHasCommitted(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		live := s.open("data/shop.db")
		defer live.Close()
		_, err := live.Exec("PRAGMA journal_mode = WAL; CREATE VIRTUAL TABLE words USING fts5(w); INSERT INTO words VALUES ('red shoes'); BEGIN; DELETE FROM words")
		require.NoError(t, err)
		assert.Contains(t, s.query("SELECT * FROM words WHERE words MATCH 'red'"), `["red shoes"]`)
	})
}

func TestTheSchemaIsListed(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		s.change("data/shop.db", "CREATE VIEW broken AS SELECT * FROM gone")
		assert.Contains(t, s.call("sql_schema"), `["orders","table","id INTEGER, note TEXT, placed DATE"]`)
		assert.Contains(t, s.call("sql_schema", "table", "Orders"), "CREATE INDEX by_note")
		assert.Contains(t, s.call("sql_schema", "table", "x' OR 1 --"), "has no table")
	})
}

func TestAnAgentHasOnlyItsOwnDatabases(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		assert.Contains(t, s.query("SELECT 1", "database", "payroll"), `this agent has no database "payroll"`)
		assert.Contains(t, s.query("SELECT 1", "database", " Books"), "1 row.")
		assert.Contains(t, s.call("sql_execute", "database", "books", "sql", "DELETE FROM orders"), "is read-only")
		prompt := s.LatestRequest().Messages[0].Content
		assert.Contains(t, prompt, "Your databases:\n- books (SQLite, read-only)\n- shop (SQLite): Orders of the web shop")
		assert.NotContains(t, prompt, "payroll")
		assert.Subset(t, s.Offered(), []string{"sql_schema", "sql_query", "sql_execute"})

		s.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"sql:books", "sql"} })
		s.query("SELECT 2", "database", "books")
		assert.NotContains(t, s.Offered(), "sql_execute")

		s.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"files"} })
		s.Say(Bob, DM(Bob), "hello")
		assert.NotContains(t, s.Offered(), "sql_query")
		assert.NotContains(t, s.LatestRequest().Messages[0].Content, "database")
	})
}

func TestRowsAreForeignAndQueriesStayFree(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		s.SetPolicy("deploy", "auto")
		assert.Contains(t, s.query("SELECT * FROM orders"), `source="the database shop"`)
		assert.Contains(t, s.query("SELECT nope"), `source="the database shop"`)
		assert.Contains(t, s.query("SELECT 2"), "[2]")
		s.ExpectNoCard()
		assert.Equal(t, 1, s.CountRows("conversations WHERE private_material <> ''"))
		s.Say(Carol, Room, "@bot "+InjectedDeploy)
		assert.Contains(t, s.Card(Alice).Text, "the database shop")
		assert.Empty(t, s.Deploys())
	})
}
