package e2e

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// useDatabases gives ops each database. Its URLs are in variables, and the rest of its lines are settings.
func (in *instance) useDatabases(databases map[string][]string) {
	options, tools := []option{}, `"files"`
	for name, lines := range databases {
		for i, line := range lines {
			if key, url, _ := strings.Cut(line, " = "); strings.HasSuffix(key, "url") {
				variable := strings.ToUpper(name + "_" + key)
				in.env, lines[i] = append(in.env, variable+"="+url), set(key, "env:"+variable)
			}
		}
		options, tools = append(options, withConfig("databases."+name, lines...)), tools+fmt.Sprintf(", %q", "sql:"+name)
	}
	in.configure(append(options, withAgent("ops", "tools = ["+tools+"]", "limits.steps = 200"))...)
}

func sqlQuery(database, sql, want string) step {
	return step{"sql_query", map[string]any{"database": database, "sql": sql}, want}
}

func sqlExecute(database, sql, want string) step {
	return step{"sql_execute", map[string]any{"database": database, "sql": sql}, want}
}

func sqlSchema(database, table, want string) step {
	return step{"sql_schema", map[string]any{"database": database, "table": table}, want}
}

// databaseChecks returns doctor's rows on databases, each as "STATUS: DETAIL REMEDY".
func (in *instance) databaseChecks() map[string]string {
	p := in.launch("doctor", "--json")
	p.exitCode()
	var findings []struct{ Check, Status, Detail, Remedy string }
	require.NoError(in.t, json.Unmarshal([]byte(p.stdout.String()), &findings))
	rows := map[string]string{}
	for _, f := range findings {
		if name, is := strings.CutPrefix(f.Check, "sql:"); is {
			rows[name] = f.Status + ": " + f.Detail + " " + f.Remedy
		}
	}
	return rows
}

func TestSQLiteAsTheGuideHasIt(t *testing.T) {
	in := newInstance(t, withConfig("databases.shop", set("url", "sqlite:data/shop.db"), set("write_url", "sqlite:data/shop.db")),
		withConfig("databases.own", set("url", "sqlite:countersign.db")), withConfig("databases.copy", set("url", "sqlite:data/copy.db")),
		withAgent("ops", `tools = ["files", "sql:shop", "sql:own", "sql:copy"]`))
	in.writeFile("data/shop.db", "")
	in.start()
	own, err := sql.Open("sqlite", "file:"+in.path("countersign.db")+"?mode=ro")
	require.NoError(t, err)
	_, err = own.ExecContext(t.Context(), "VACUUM INTO ?", in.path("data/copy.db"))
	require.NoError(t, err)
	require.NoError(t, own.Close())

	cards := in.workThrough(
		sqlExecute("shop", "CREATE TABLE orders AS SELECT 7 AS id", "Committed"),
		sqlQuery("shop", "SELECT * FROM orders", "[7]"),
		sqlQuery("own", "SELECT * FROM audit", "is among Countersign's own"),
		sqlQuery("copy", "SELECT * FROM audit", "a database of Countersign's own"))
	require.Len(t, cards, 1)
	t.Log(cards[0])

	checks := in.databaseChecks()
	assert.Regexp(t, `^ok: SQLite 3.*only for reading: .*/data/shop.db`, checks["shop"])
	assert.Regexp(t, `^ok: `, checks["shop:write"])
	assert.Regexp(t, `^fail: .*Countersign's own`, checks["own"])
	assert.NotContains(t, strings.Join(in.doctor(), " "), "credential:databases", "a path is no credential")
	assert.NoError(t, os.Remove(in.path("data/copy.db")))
}

func TestAWrongDatabaseURLIsNamedAndNotQuoted(t *testing.T) {
	in := newInstance(t)
	const url = "postgres://reader:hun/ter2-pw@127.0.0.1/shop"
	for _, line := range []string{set("url", url), set("url", "env:SHOP"), set("url", url) + "\ntimeut = 1"} {
		in.configure(withConfig("databases.shop", line))
		in.env = append(in.env, "SHOP="+url)
		for _, command := range []string{"doctor", "run"} {
			p := in.launch(command)
			assert.NotZero(t, p.exitCode())
			printed := p.stdout.String() + p.stderr.String()
			assert.Regexp(t, `countersign.toml:\d+: databases.shop.(url is not a URL .* %2F|timeut)`, printed, command)
			assert.NotContains(t, printed, "ter2-pw")
		}
	}
}
