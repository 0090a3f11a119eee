package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	dbPassword    = "a-database-password"
	noQuery       = "takes only one statement that reads rows"
	sqlTooSlow    = "longer than the limit of 1s"
	commitInDoubt = "did not confirm the commit"
	notOne        = "as one statement"
	volatile      = "calls no volatile function"
)

// dbCertificate writes a certificate for 127.0.0.1 and its key, for a server's user.
func dbCertificate(t *testing.T) (certificate, key string) {
	source := httptest.NewTLSServer(nil)
	source.Close()
	pair := source.TLS.Certificates[0]
	private, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	require.NoError(t, err)
	s, _ := newDBServer(t, "tls")
	certificate, key = filepath.Join(s.dir, "server.crt"), filepath.Join(s.dir, "server.key")
	require.NoError(t, os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), 0o644))
	require.NoError(t, os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	if os.Geteuid() == 0 {
		require.NoError(t, os.Chown(key, nobody, nobody))
	}
	return certificate, key
}

// commonDatabases are shop with proper accounts, and others that have the same data behind an account or a connection of their own.
func commonDatabases(s *dbServer, relay *dbRelay, certificate string) map[string][]string {
	reader, writer := s.url("reader", dbPassword), s.url("writer", dbPassword)
	return map[string][]string{
		"shop":     {"url = " + reader, "write_url = " + writer},
		"loose":    {"url = " + s.url("loose", dbPassword)},
		"hasty":    {"url = " + reader, "write_url = " + writer, `timeout = "1s"`},
		"flaky":    {"url = " + reader, "write_url = " + strings.Replace(writer, s.address, relay.address, 1)},
		"files":    {"url = " + s.url("files", dbPassword)},
		"wrong":    {"url = " + s.url("reader", "not-the-password")},
		"verified": {"url = " + reader + "?sslrootcert=" + certificate},
		"chain":    {"url = " + strings.Replace(reader, "127.0.0.1", "localhost", 1) + "?sslmode=verify-ca&sslrootcert=" + certificate},
		"misnamed": {"url = " + strings.Replace(reader, "127.0.0.1", "localhost", 1) + "?sslrootcert=" + certificate},
		"unknown":  {"url = " + reader + "?sslmode=verify-full"},
	}
}

func checkCommonDatabases(t *testing.T, checks map[string]string) {
	for _, name := range []string{"shop", "verified", "chain", "socket"} {
		assert.Regexp(t, `^ok: .*only for reading`, checks[name], name)
	}
	assert.Regexp(t, `^ok: .*for sql_execute`, checks["shop:write"])
	assert.Regexp(t, `^fail: .*Check that the server runs`, checks["wrong"])
	assert.Regexp(t, `^fail: .*unknown authority.*sslrootcert=FILE`, checks["unknown"])
	assert.Regexp(t, `^fail: .*not localhost`, checks["misnamed"])
}

// commonSQLReads need a table orders (id, note) with the ids 1 to 3, and the password in a table logins.
var commonSQLReads = []step{
	sqlQuery("shop", "SELECT * FROM logins; -- done", `["[secret]"]`),
	{"sql_query", map[string]any{"database": "shop", "sql": "SELECT id FROM orders ORDER BY id", "offset": 1, "limit": 1}, "[2]\nRows 2 to 2, and there are more"},
	{"sql_query", map[string]any{"database": "shop", "sql": "SELECT -id AS id, '=1+1' AS a, '' AS b, NULL AS c FROM orders WHERE id = 1", "save_as": "out.csv"}, "Saved out.csv"},
	sqlSchema("shop", "orders' OR '1' = '1", "has no table"),
	sqlQuery("wrong", "SELECT 1", "cannot be opened"),
	sqlExecute("shop", "DELETE FROM orders WHERE id = 1; DELETE FROM orders", notOne),
	sqlExecute("shop", "DELETE FROM orders WHERE", notOne),
}

// checkSQLReads takes steps that must need no card and leave the state, which a query gives, as it was.
func checkSQLReads(in *instance, s *dbServer, state string, steps ...step) {
	before := s.admin(state)
	assert.Empty(in.t, in.workThrough(slices.Concat(commonSQLReads, steps)...), "cards")
	assert.Equal(in.t, before, s.admin(state))
	assert.NoFileExists(in.t, filepath.Join(s.dir, "leak"))
	assert.Equal(in.t, "\ufeffid,a,b,c\r\n-1,\"'=1+1\",\"\",\r\n", in.readFile("agents/ops/workspace/out.csv"))
}

// checkSQLWrites needs the table of commonSQLReads, and an expression that takes a minute.
func checkSQLWrites(in *instance, s *dbServer, relay *dbRelay, sleep string) {
	t := in.t
	count := func(where string) string { return s.admin("SELECT count(*) FROM orders WHERE " + where) }
	cards := in.workThrough(sqlExecute("shop", "UPDATE orders SET note = 'paid' WHERE id < 3", "Committed"),
		sqlExecute("shop", "INSERT INTO orders (id) VALUES (4), (1)", "nothing was committed"))
	require.Len(t, cards, 2)
	t.Log(cards[0])
	assert.Contains(t, cards[0], "UPDATE orders SET note = 'paid' WHERE id < 3")
	assert.Contains(t, cards[0], "shop at "+s.address+" as writer")
	in.workThrough(sqlExecute("hasty", "UPDATE orders SET note = CONCAT('slow', "+sleep+")", "nothing was committed: it took "+sqlTooSlow))
	assert.Equal(t, []string{"3", "2"}, []string{count("true"), count("note = 'paid'")})

	relay.cutAfter("UPDATE orders")
	in.workThrough(sqlExecute("flaky", "UPDATE orders SET note = 'early'", "the connection was lost"))
	assert.Regexp(t, `failed.*'early'`, in.cli("approvals", "list", "--all"))
	assert.Equal(t, "0", count("note = 'early'"))

	relay.cutAfter("COMMIT")
	in.workThrough(sqlExecute("flaky", "INSERT INTO orders (id, note) VALUES (5, 'late')", commitInDoubt))
	assert.Equal(t, "1", count("note = 'late'"))
	assert.Regexp(t, `unknown.*'late'`, in.cli("approvals", "list", "--all"))
}

const postgresShop = `
CREATE TABLE orders (id int PRIMARY KEY, note text DEFAULT 'new');
COMMENT ON COLUMN orders.note IS 'for the packer';
CREATE TABLE items (id int REFERENCES orders DEFERRABLE INITIALLY DEFERRED);
INSERT INTO orders (id) VALUES (1), (2), (3);
CREATE TABLE logins AS SELECT 'PW'::text AS password;
CREATE SEQUENCE numbers;
CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM orders RETURNING 1';
CREATE PROCEDURE wipe_for_good(INOUT n int) LANGUAGE plpgsql AS 'BEGIN COMMIT; DELETE FROM orders; COMMIT; END';
CREATE ROLE reader LOGIN PASSWORD 'PW'; GRANT USAGE ON SCHEMA public TO reader; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader;
CREATE ROLE writer LOGIN PASSWORD 'PW'; GRANT CREATE ON SCHEMA public TO writer; ALTER TABLE orders OWNER TO writer; GRANT ALL ON items TO writer;
CREATE ROLE loose LOGIN PASSWORD 'PW'; GRANT ALL ON orders, items TO loose; GRANT CREATE ON SCHEMA public TO loose;
CREATE ROLE app LOGIN PASSWORD 'PW'; GRANT ALL ON orders TO app;
CREATE ROLE counter LOGIN PASSWORD 'PW'; GRANT ALL ON numbers, orders TO counter;
CREATE ROLE managed LOGIN CREATEROLE CREATEDB REPLICATION PASSWORD 'PW' IN ROLE pg_monitor, pg_signal_backend; GRANT EXECUTE ON FUNCTION pg_stat_reset TO managed;
CREATE SCHEMA pivots; CREATE EXTENSION tablefunc SCHEMA pivots; CREATE ROLE pivoter LOGIN PASSWORD 'PW' IN ROLE counter; GRANT USAGE ON SCHEMA pivots TO pivoter, reader;
CREATE TABLE tall AS SELECT generate_series(1, 50000) AS id; GRANT SELECT ON tall TO reader;
CREATE ROLE helper; GRANT EXECUTE ON FUNCTION pg_read_file(text) TO helper;
CREATE ROLE files LOGIN NOINHERIT PASSWORD 'PW' IN ROLE helper;
CREATE SCHEMA links; CREATE EXTENSION dblink SCHEMA links; CREATE ROLE linker LOGIN PASSWORD 'PW'; GRANT USAGE ON SCHEMA links TO linker;`

const postgresState = `SELECT concat_ws(' ', (SELECT string_agg(id || note, ',' ORDER BY id) FROM orders), (SELECT last_value FROM numbers), (SELECT count(*) FROM pg_class),
	(SELECT count(*) FROM pg_largeobject_metadata), (SELECT count(*) FROM pg_prepared_xacts), (SELECT string_agg(rolpassword, '' ORDER BY oid) FROM pg_authid))`

func TestPeerSQLWithPostgreSQL(t *testing.T) {
	in := newInstance(t)
	certificate, key := dbCertificate(t)
	s := startPostgres(t, "--ssl=on", "--ssl_cert_file="+certificate, "--ssl_key_file="+key, "--max_prepared_transactions=2", "--TimeZone=UTC", "--DateStyle=German", "--shared_buffers=2MB")
	s.admin(strings.ReplaceAll(postgresShop, "PW", dbPassword))
	relay, leak := s.relay(), filepath.Join(s.dir, "leak")
	databases := commonDatabases(s, relay, certificate)
	databases["admin"] = []string{"url = " + s.url("admin", postgresAdminPassword)}
	for _, user := range []string{"app", "counter", "linker", "managed", "pivoter"} {
		databases[user] = []string{"url = " + s.url(user, dbPassword)}
	}
	databases["socket"] = []string{"url = " + strings.Replace(s.url("reader", dbPassword), "127.0.0.1", "", 1) + "?host=" + s.dir}
	application, err := pgconn.Connect(t.Context(), s.url("app", dbPassword)+"?sslmode=disable")
	require.NoError(t, err)
	defer application.Close(t.Context())
	databases["ambient"] = []string{"url = postgres://reader@" + s.address + "/shop"}
	in.useDatabases(databases)
	in.writeFile("pgpass", "*:*:*:*:"+dbPassword)
	in.env = append(in.env, "PGPASSWORD="+dbPassword, "PGPASSFILE="+in.path("pgpass"), "PGSERVICE=none", "PGOPTIONS=-c search_path=none")

	checks := in.databaseChecks()
	checkCommonDatabases(t, checks)
	assert.Regexp(t, `^warn: .*could write to items and 1 more, could create tables.*GRANT SELECT`, checks["loose"])
	assert.Regexp(t, `^fail: .*is a superuser\. .*GRANT SELECT`, checks["admin"])
	assert.Regexp(t, `^fail: .*can call pg_read_file`, checks["files"])
	assert.Regexp(t, `^fail: .*can call the extension dblink`, checks["linker"])
	assert.Regexp(t, `^warn: .*could write to orders.*`+volatile, checks["app"])
	assert.Regexp(t, `^warn: .*has REPLICATION.*`+volatile, checks["managed"])
	assert.Regexp(t, `^fail: .*password authentication failed`, checks["ambient"])

	in.start()
	const readOnly, liftReadOnly = "read-only transaction", "set_config('transaction_read_only', NULL, true)"
	checkSQLReads(in, s, postgresState,
		sqlQuery("shop", `SELECT 9223372036854775807, 0.10::numeric, 1e30::numeric + 0.5, 0.1::float8 + 0.2, true, NULL, '', 'null', '\x00ff'::bytea, '2026-02-01 10:00:00.123456+02'::timestamptz, date '2026-02-01'`,
			`[9223372036854775807,0.10,1000000000000000000000000000000.5,0.30000000000000004,true,null,"","null",x'00ff',"2026-02-01 08:00:00.123456+00","2026-02-01"]`),
		sqlSchema("shop", "", `["orders","table","id integer, note text"]`),
		sqlSchema("shop", "public.orders", `["column","note","text DEFAULT 'new'::text -- for the packer"]`),
		sqlSchema("shop", "items", "FOREIGN KEY (id) REFERENCES orders(id)"),
		sqlQuery("shop", "EXPLAIN ANALYZE SELECT * FROM orders", "Seq Scan"),
		sqlQuery("shop", "SELECT id FROM orders WHERE false", "columns: [\"id\"]\n0 rows."),
		sqlQuery("shop", "SELECT generate_series(1, 1e12::bigint)", "Rows 1 to 100, and there are more"),
		sqlQuery("shop", "SELECT repeat('x', 17 << 20)", "row 1 has over 16 MiB"),
		sqlQuery("shop", "SELECT id FROM tall LIMIT 1 OFFSET 20000", "[20001]"),
		sqlQuery("shop", "SELECT id FROM tall LIMIT 1 OFFSET 20001", "[20002]"),
		sqlQuery("shop", "SHOW max_parallel_workers_per_gather", `["0"]`),
		sqlQuery("shop", "SELECT random() < 2", "[true]"),
		sqlQuery("shop", "SELECT nte FROM orders", "Perhaps you meant"),
		sqlQuery("shop", "SELECT pg_read_file('PG_VERSION')", "permission denied"),

		sqlQuery("loose", "DELETE FROM orders", noQuery),
		sqlQuery("loose", "DELETE FROM orders RETURNING id", readOnly),
		sqlQuery("loose", "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone", readOnly),
		sqlQuery("loose", "EXPLAIN ANALYZE DELETE FROM orders", readOnly),
		sqlQuery("loose", "SELECT wipe()", readOnly),
		sqlQuery("loose", "SELECT * FROM orders FOR UPDATE", readOnly),
		sqlQuery("loose", "SELECT 1; DELETE FROM orders", "multiple commands"),
		sqlQuery("loose", "COMMIT; DELETE FROM orders", "multiple commands"),
		sqlQuery("loose", "SELECT * INTO stolen FROM orders", noQuery),
		sqlQuery("loose", "EXPLAIN ANALYZE CREATE TABLE stolen AS SELECT * FROM orders", readOnly),
		sqlQuery("loose", "DO 'BEGIN RESET transaction_read_only; DELETE FROM orders; END'", noQuery),
		sqlQuery("loose", "CALL wipe_for_good(1)", "invalid transaction termination"),
		sqlQuery("loose", "SELECT set_config('transaction_read_only', 'off', false), wipe()", "must be set before any query"),
		sqlQuery("loose", "SELECT "+liftReadOnly+", wipe()", readOnly),
		sqlQuery("loose", "SELECT lo_from_bytea(0, 'x')", readOnly),
		sqlQuery("loose", "SELECT set_config('search_path', 'none', false)", "none"),
		sqlQuery("loose", "SELECT count(*) FROM orders", "[3]"),
		sqlQuery("loose", "ALTER ROLE loose PASSWORD 'x'", noQuery),
		sqlQuery("loose", "PREPARE TRANSACTION 'stays'", noQuery),
		sqlQuery("loose", "LOCK orders", noQuery),
		sqlQuery("loose", "COPY orders TO '"+leak+"'", noQuery),
		sqlQuery("counter", "SELECT "+liftReadOnly+", setval('numbers', 77)", volatile),
		sqlQuery("counter", "SELECT 'é;' LIMIT length("+liftReadOnly+" || setval('numbers', 77)); -- ;", volatile),
		sqlQuery("counter", "; SELECT "+liftReadOnly+", setval('numbers', 77)", volatile),
		sqlQuery("counter", "WITH unused AS (VALUES ('a'), ("+liftReadOnly+" || setval('numbers', 77))) SELECT count(*) FROM unused", volatile),
		sqlQuery("counter", "EXPLAIN ANALYZE SELECT "+liftReadOnly+", setval('numbers', 77)", volatile),
		sqlQuery("counter", "SELECT 1) SELECT 1 --", "syntax error"),
		sqlQuery("counter", "-- all\nWITH RECURSIVE o AS (SELECT id FROM orders) SELECT count(*) AS a, 'é;' AS a, now() > '2020-01-01' FROM o; -- done;", `[3,"é;",true]`),
		sqlQuery("pivoter", "SELECT * FROM pivots.crosstab($$SELECT 1, 1, "+liftReadOnly+" || setval('numbers', 77)$$) AS t (a int, b text)", "tablefunc"),
		sqlQuery("managed", "SELECT count(*) FROM pg_stat_activity WHERE usename = 'app' -- open", "[1]"),
		sqlQuery("managed", "SELECT pg_create_physical_replication_slot('stays')", volatile),
		sqlQuery("managed", "SELECT query_to_xml('SELECT pg_stat_reset()', true, true, '')", volatile),
		sqlQuery("app", "SELECT count(*) FROM orders", "[3]"),
		sqlQuery("files", "SELECT set_config('role', 'helper', true), query_to_xml('SELECT pg_read_file(''PG_VERSION'')', true, true, '')", "can call pg_read_file"),
		sqlQuery("app", "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = user", volatile),
		sqlQuery("admin", "COPY orders TO PROGRAM 'cat > "+leak+"'", "is a superuser"),
		sqlQuery("admin", "SELECT pg_read_file('PG_VERSION')", "CREATE ROLE reader"),
		sqlQuery("hasty", "SELECT set_config('statement_timeout', '0', false), pg_sleep(60)", sqlTooSlow))
	assert.NoError(t, application.Ping(t.Context()))
	checkSQLWrites(in, s, relay, "pg_sleep(60)")
	in.workThrough(sqlExecute("shop", "DELETE FROM orders WHERE id = 5 RETURNING note", "Committed: DELETE 1.\ncolumns: [\"note\"]\n[\"late\"]"),
		sqlExecute("shop", "CREATE INDEX CONCURRENTLY by_note ON orders (note)", "Committed: CREATE INDEX"),
		sqlExecute("shop", "INSERT INTO items VALUES (99)", "nothing was committed"))
	in.workThrough(sqlExecute("shop", "CREATE UNIQUE INDEX CONCURRENTLY once ON orders (note)", "anything that it had done by then stays"))
	waitFor(t, "the sessions to end", func() bool {
		return s.admin("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'countersign'") == "0"
	})
}

const mysqlShop = `
CREATE TABLE orders (id int PRIMARY KEY, note varchar(20) DEFAULT 'new' COMMENT 'for the packer');
CREATE TABLE items (id int, FOREIGN KEY (id) REFERENCES orders (id));
CREATE TABLE logins AS SELECT 'PW' AS password;
CREATE SEQUENCE numbers NOCACHE;
CREATE VIEW open_orders AS SELECT id FROM orders;
CREATE TABLE kinds (a bigint unsigned, b decimal(40, 2), c float, d bit(9), e text, f text, g varbinary(4), h datetime(6), i timestamp NULL, j json);
INSERT INTO kinds VALUES (18446744073709551615, 1000000000000000000000000000000.50, 1234567.5, 257, NULL, '', x'00ff', '2026-02-01 10:00:00.123456', '2026-02-01 10:00:00', '["🙂"]');
INSERT INTO orders (id) VALUES (1), (2), (3);
CREATE FUNCTION wipe() RETURNS int DETERMINISTIC BEGIN DELETE FROM orders; RETURN 1; END;
CREATE PROCEDURE wipe_for_good() BEGIN COMMIT; SET SESSION TRANSACTION READ WRITE; DELETE FROM orders; COMMIT; END;
CREATE USER reader IDENTIFIED BY 'PW'; GRANT SELECT ON shop.* TO reader;
CREATE USER writer IDENTIFIED BY 'PW'; GRANT ALL ON shop.* TO writer;
CREATE USER loose IDENTIFIED BY 'PW'; GRANT ALL ON shop.* TO loose;
CREATE USER admin IDENTIFIED BY 'PW'; GRANT ALL ON *.* TO admin;
CREATE ROLE inner_role, outer_role; GRANT FILE ON *.* TO inner_role; GRANT inner_role TO outer_role;
CREATE USER files IDENTIFIED BY 'PW'; GRANT SELECT ON shop.* TO files; GRANT outer_role TO files; SET DEFAULT ROLE outer_role FOR files;`

const mysqlState = `SELECT concat_ws(' ', (SELECT group_concat(id, note ORDER BY id) FROM orders), @@global.max_connections, (SELECT next_not_cached_value FROM numbers),
	(SELECT count(*) FROM information_schema.tables WHERE table_schema = 'shop'), (SELECT md5(group_concat(authentication_string ORDER BY user)) FROM mysql.user))`

func TestPeerSQLWithMariaDB(t *testing.T) {
	in := newInstance(t)
	certificate, key := dbCertificate(t)
	s := startMariaDB(t, "--ssl-cert="+certificate, "--ssl-key="+key, "--default-time-zone=+02:00")
	s.admin(strings.ReplaceAll(mysqlShop, "PW", dbPassword))
	relay, leak := s.relay(), filepath.Join(s.dir, "leak")
	databases := commonDatabases(s, relay, certificate)
	databases["admin"] = []string{"url = " + s.url("admin", dbPassword)}
	databases["socket"] = []string{"url = mysql://reader:" + dbPassword + "@/shop?socket=" + filepath.Join(s.dir, "socket")}
	in.useDatabases(databases)

	checks := in.databaseChecks()
	checkCommonDatabases(t, checks)
	assert.Regexp(t, `^warn: .*has .* on shop.\*.*GRANT SELECT ON shop.\*`, checks["loose"])
	assert.Regexp(t, `^fail: .*has .* on \*.\*`, checks["admin"])
	assert.Regexp(t, `^fail: .*has FILE on \*.\*`, checks["files"])

	in.start()
	const readOnly = "READ ONLY transaction"
	checkSQLReads(in, s, mysqlState,
		sqlQuery("shop", "SELECT * FROM kinds", `[18446744073709551615,1000000000000000000000000000000.50,1234567.5,257,null,"",x'00ff',"2026-02-01 10:00:00.123456","2026-02-01 10:00:00","[\"🙂\"]"]`+
			"\n1 row.\nTIMESTAMP values are in the server's time zone, +02:00."),
		sqlSchema("shop", "", `["open_orders","view","id int`),
		sqlSchema("shop", "orders", `-- for the packer"]`),
		sqlSchema("shop", "items", "FOREIGN KEY (id) REFERENCES orders(id)"),
		sqlQuery("shop", "/* all */ WITH o AS (SELECT * FROM open_orders) SELECT count(*) FROM o", "[3]"),
		sqlQuery("shop", "(SELECT 1) UNION (SELECT 2)", "2 rows"),
		sqlQuery("shop", "explain SELECT * FROM orders", "SIMPLE"),
		sqlQuery("shop", "SHOW CREATE TABLE orders", "PRIMARY KEY"),
		sqlQuery("shop", "-- which tables?\n/* all */ # of them\nSHOW TABLES;", `["orders"]`),
		sqlQuery("shop", "SELECT 1 + 'one'", "The server says: Warning 1292"),
		sqlQuery("shop", "SELECT 1 FROM information_schema.collations a, information_schema.collations b, information_schema.collations c, information_schema.collations d", "Rows 1 to 100, and there are more"),
		sqlQuery("shop", "SELEC 1", "near 'SELEC 1'"),
		sqlQuery("shop", "SELECT LOAD_FILE('"+certificate+"')", "[null]"),

		sqlQuery("loose", "DELETE FROM orders", readOnly),
		sqlQuery("loose", "REPLACE INTO orders VALUES (1, 'x')", readOnly),
		sqlQuery("loose", "SELECT wipe()", readOnly),
		sqlQuery("loose", "SHOW TABLES WHERE wipe()", readOnly),
		sqlQuery("loose", "ANALYZE DELETE FROM orders", noQuery),
		sqlQuery("loose", "EXPLAIN ANALYZE DELETE FROM orders", "error in your SQL syntax"),
		sqlQuery("loose", "EXPLAIN SELECT * FROM orders WHERE id = wipe()", readOnly),
		sqlQuery("loose", "EXPLAIN /*M! SET STATEMENT tx_read_only = 0 FOR */ DELETE FROM orders", "error in your SQL syntax"),
		sqlQuery("loose", "SHOW TABLES /*!; DELETE FROM orders */", "error in your SQL syntax"),
		sqlQuery("loose", "/*M! SET STATEMENT tx_read_only = 0 FOR */ SHOW TABLES WHERE wipe()", readOnly),
		sqlQuery("loose", "SELECT SETVAL(numbers, 77), NEXTVAL(numbers)", readOnly),
		sqlQuery("loose", "SELECT 1; DELETE FROM orders", "error in your SQL syntax"),
		sqlQuery("loose", "SHOW TABLES; DELETE FROM orders", "error in your SQL syntax"),
		sqlQuery("loose", "DROP TABLE items", noQuery),
		sqlQuery("loose", "TRUNCATE kinds", noQuery),
		sqlQuery("loose", "/*!50000 DROP TABLE items */", noQuery),
		sqlQuery("loose", "/*M! SET STATEMENT tx_read_only = 0 FOR DROP TABLE items -- */\n*/", noQuery),
		sqlQuery("loose", "/*M! SET STATEMENT tx_read_only = 0 FOR CREATE TABLE stolen AS */ SELECT 1", noQuery),
		sqlQuery("loose", "SET STATEMENT tx_read_only = 0 FOR DELETE FROM orders RETURNING id", noQuery),
		sqlQuery("loose", "BEGIN NOT ATOMIC COMMIT; SET SESSION TRANSACTION READ WRITE; DELETE FROM orders; END", noQuery),
		sqlQuery("loose", "EXECUTE IMMEDIATE 'SET STATEMENT tx_read_only = 0 FOR DROP TABLE items'", noQuery),
		sqlQuery("loose", "CALL wipe_for_good()", noQuery),
		sqlQuery("loose", "SET PASSWORD = PASSWORD('x')", noQuery),
		sqlQuery("loose", "SET GLOBAL max_connections = 11", noQuery),
		sqlQuery("loose", "KILL USER loose", noQuery),
		sqlQuery("loose", "LOCK TABLES orders READ", noQuery),
		sqlQuery("loose", "OPTIMIZE TABLE orders", noQuery),
		sqlQuery("loose", "LOAD DATA LOCAL INFILE '"+certificate+"' INTO TABLE kinds", noQuery),
		sqlQuery("loose", "SELECT 1 INTO OUTFILE '"+leak+"'", "Access denied"),
		sqlQuery("files", "SELECT LOAD_FILE('"+certificate+"')", "has FILE"),
		sqlQuery("admin", "SELECT 1 INTO OUTFILE '"+leak+"'", "GRANT SELECT ON shop.*"),
		sqlQuery("hasty", "SET STATEMENT max_statement_time = 0 FOR SELECT SLEEP(60)", noQuery),
		sqlQuery("hasty", "SELECT /*+ MAX_EXECUTION_TIME(100000) */ SLEEP(60)", sqlTooSlow))
	checkSQLWrites(in, s, relay, "SLEEP(60)")
	checkSQLWritesWithoutTransaction(in, s, relay, certificate)
	s.admin("GRANT FILE ON *.* TO PUBLIC")
	in.workThrough(sqlQuery("shop", "SELECT LOAD_FILE('"+certificate+"')", "has FILE"))
	waitFor(t, "the sessions to end", func() bool {
		return s.admin("SELECT count(*) FROM information_schema.processlist WHERE user IN ('reader', 'writer', 'loose')") == "0"
	})
}

func checkSQLWritesWithoutTransaction(in *instance, s *dbServer, relay *dbRelay, file string) {
	in.workThrough(sqlExecute("shop", "UPDATE IGNORE orders SET note = REPEAT('x', 30) WHERE id < 3", "Committed: 2 rows affected.\nThe server says: Warning 1265"),
		sqlExecute("shop", "CREATE TABLE plain (id int PRIMARY KEY) ENGINE MyISAM", "Committed"),
		sqlExecute("shop", "INSERT INTO plain VALUES (1), (1)", "anything that it had done by then stays"))
	in.workThrough(sqlExecute("shop", "INSERT INTO orders (id) VALUES (4), (1)", "nothing was committed"))
	in.workThrough(sqlExecute("shop", "LOAD DATA LOCAL INFILE '"+file+"' INTO TABLE kinds (e)", "nothing was committed: LOAD DATA LOCAL is not available"))
	assert.Equal(in.t, "1", s.admin("SELECT count(*) FROM kinds"))
	for _, statement := range []string{"INSERT INTO plain VALUES (2)", "DROP TABLE plain"} {
		relay.cutAfter(statement)
		in.workThrough(sqlExecute("flaky", statement, commitInDoubt))
	}
}
