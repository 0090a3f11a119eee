package sql_test

import (
	gosql "database/sql"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"countersign/engine/agent"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/module"
	"countersign/engine/modules/files"
	"countersign/engine/modules/sql"
	"countersign/engine/settings"
)

// load reads settings as the program does. A reference's value is the text after its colon.
func load(home, toml string) (config sql.Config, read []string, err error) {
	file, err := settings.Parse("countersign.toml", []byte(toml))
	if err != nil {
		return nil, nil, err
	}
	var all struct {
		Databases sql.Config `toml:"databases"`
	}
	if err := file.Decode(&all); err != nil {
		return nil, nil, err
	}
	c := module.ConfigContext{File: file, Tables: instance.Tables{&all.Databases}, Path: func(path string) string { return filepath.Join(home, path) }}
	if err := (sql.Module{}).CheckConfig(c); err != nil {
		return nil, nil, err
	}
	if err := (sql.Module{}).CheckPrograms(c, map[string]string{"crm": filepath.Join(filepath.Dir(home), "crm")}); err != nil {
		return nil, nil, err
	}
	err = sql.Module{}.Resolve(c.Tables, func(_, _, reference string) (string, error) {
		read = append(read, reference)
		if len(reference) > 4 && reference[:4] == "env:" {
			return reference[4:], nil
		}
		return reference, nil
	})
	return all.Databases, read, err
}

// A shop is a world in which ops has the SQLite databases shop, which it may change, and books, and lacks payroll.
type shop struct {
	*World
	home string
}

const shopSettings = `
[databases.shop]
url = "sqlite:data/shop.db"
write_url = "sqlite:data/shop.db"
description = "Orders of the web shop"
[databases.books]
url = "sqlite:books.db"
[databases.payroll]
url = "sqlite:books.db"
`

const shopTables = `CREATE TABLE orders (id INTEGER PRIMARY KEY, note TEXT, placed DATE);
	CREATE INDEX by_note ON orders (note);
	CREATE TABLE items (id INTEGER REFERENCES orders DEFERRABLE INITIALLY DEFERRED);
	INSERT INTO orders VALUES (1, 'new', '2026-02-01'), (2, 'new', '2026-02-01 10:00'), (3, 'paid', NULL)`

func inShop(t *testing.T, test func(*testing.T, shop)) {
	t.Parallel()
	InWorld(t, module.Set{files.Module{}, sql.Module{}}, func(t *testing.T, w *World) {
		s := shop{w, filepath.Dir(w.Dir)}
		require.NoError(t, os.Mkdir(s.path("data"), 0o700))
		s.change("data/shop.db", shopTables)
		s.change("books.db", shopTables)
		s.configure(shopSettings)
		w.ConfigureOps(func(a *agent.Agent) { a.Tools = append(a.Tools, "sql:shop", "sql:books", "sql") })
		test(t, s)
	})
}

func (s shop) path(name string) string { return filepath.Join(s.home, name) }

func (s shop) configure(toml string) {
	config, _, err := load(s.home, toml)
	require.NoError(s.T, err)
	s.ChangeSettings(func(settings *instance.Settings) { SetTable(settings, config) })
}

func (s shop) open(name string) *gosql.DB {
	db, err := gosql.Open("sqlite", s.path(name))
	require.NoError(s.T, err)
	return db
}

func (s shop) change(name, statements string) {
	db := s.open(name)
	defer db.Close()
	_, err := db.Exec(statements)
	require.NoError(s.T, err)
}

// orders counts those in shop.
func (s shop) orders(where string) (n int) {
	db := s.open("data/shop.db")
	defer db.Close()
	require.NoError(s.T, db.QueryRow("SELECT count(*) FROM orders WHERE "+where).Scan(&n))
	return n
}

// call has the model call a tool on shop, unless the pairs name another database, and returns what it is told.
func (s shop) call(tool string, pairs ...any) string {
	s.Say(Carol, Room, "@bot "+OrderFor(tool, append([]any{"database", "shop"}, pairs...)...))
	return s.LastInput()
}

func (s shop) query(statement string, pairs ...any) string {
	return s.call("sql_query", append([]any{"sql", statement}, pairs...)...)
}

// execute has alice approve a statement, and returns what the model is told of its outcome.
func (s shop) execute(statement string) string {
	s.call("sql_execute", "sql", statement)
	s.Press(Alice, s.Card(Alice), "Approve")
	return s.LastInput()
}
