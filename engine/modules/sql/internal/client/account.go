package client

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"countersign/store/text"
)

// mostListed is how many of an account's powers a message names.
const mostListed = 5

// List words [Account.Unsafe] or [Account.Excess], to follow "the account".
func List(powers []string) string {
	if more := len(powers) - mostListed; more > 0 {
		powers = append(slices.Clone(powers[:mostListed]), fmt.Sprintf("and %d more", more))
	}
	return strings.Join(powers, ", ")
}

// Remedy gives the statements that make an account which only reads, in place of one with these powers.
func Remedy(t Target, powers []string) string {
	const lead = "Give url an account that only reads: "
	if t.Dialect == Postgres {
		remedy := lead + "`CREATE ROLE reader LOGIN PASSWORD '…'; GRANT USAGE ON SCHEMA public TO reader; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader;`"
		if slices.ContainsFunc(powers, func(power string) bool { return strings.HasPrefix(power, "can call") }) {
			remedy += " If a function is open to all, revoke EXECUTE on it from PUBLIC, or move it to a schema that the account cannot use."
		}
		return remedy
	}
	database := t.Database
	if !plainName().MatchString(database) {
		database = "DATABASE"
	}
	return lead + "`CREATE USER reader IDENTIFIED BY '…'; GRANT SELECT ON " + database + ".* TO reader;`"
}

var plainName = text.Pattern(`^\w+$`)

// postgresFacts names what both checks go by. Mine are all the roles that the account can become, as a query can
// change its role with set_config. Others are other programs' sessions, which a query could end with pg_terminate_backend.
const postgresFacts = `WITH mine AS (SELECT * FROM pg_catalog.pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER')),
own AS (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname !~ '^pg_|^information_schema$'),
writable AS (SELECT c.oid FROM pg_catalog.pg_class c WHERE relnamespace IN (SELECT oid FROM own) AND relkind IN ('r', 'p', 'v', 'f', 'S') AND EXISTS (SELECT FROM mine
	WHERE has_table_privilege(mine.oid, c.oid, 'DELETE, TRUNCATE, TRIGGER') OR has_any_column_privilege(mine.oid, c.oid, 'INSERT, UPDATE'))),
others AS (SELECT FROM pg_catalog.pg_stat_activity
	WHERE usesysid IN (SELECT oid FROM mine) AND application_name <> current_setting('application_name'))`

// postgresPowers gives what a read-only transaction does not hold back, and whether that is unsafe or only risky.
//
// Administrative functions are known by their having been installed without the usual grant to PUBLIC. Those of
// pg_monitor only look. The extensions of rank 3 reach files or other servers. Those of rank 4 run SQL from a
// function that is not volatile, which would get past [postgres.withoutVolatile].
//
// Before version 16, set_config('transaction_read_only', NULL, true) ends the read-only mode. The rollback
// undoes all that can follow, except for changes to sequences.
const postgresPowers = postgresFacts + `, powers (rank, power) AS (
	SELECT 1, 'is a superuser' FROM mine WHERE rolsuper
	UNION SELECT CASE WHEN rolname ~ 'server' THEN 2 ELSE 6 END, 'has the role ' || rolname FROM mine
		WHERE rolname IN ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program', 'pg_signal_backend', 'pg_signal_autovacuum_worker')
	UNION SELECT CASE WHEN extension IN ('tablefunc', 'xml2') THEN 4
			WHEN extension IS NOT NULL OR p.proname IN ('pg_read_file', 'pg_read_binary_file', 'pg_stat_file', 'pg_ls_dir', 'lo_import', 'lo_export') THEN 3 ELSE 7 END,
		'can call ' || coalesce('the extension ' || extension, p.proname) FROM pg_catalog.pg_proc p JOIN (
			SELECT objoid, NULL::name FROM pg_catalog.pg_init_privs
				WHERE classoid = 'pg_catalog.pg_proc'::regclass AND NOT has_function_privilege('pg_monitor', objoid, 'EXECUTE')
			UNION SELECT d.objid, e.extname FROM pg_catalog.pg_extension e JOIN pg_catalog.pg_depend d ON d.refobjid = e.oid
				WHERE d.refclassid = 'pg_catalog.pg_extension'::regclass AND d.classid = 'pg_catalog.pg_proc'::regclass
				AND e.extname IN ('dblink', 'adminpack', 'http', 'pg_curl', 'pg_background', 'aws_s3', 'aws_lambda', 'tablefunc', 'xml2')
		) AS special (oid, extension) ON special.oid = p.oid
		WHERE EXISTS (SELECT FROM mine WHERE has_function_privilege(mine.oid, p.oid, 'EXECUTE') AND has_schema_privilege(mine.oid, p.pronamespace, 'USAGE'))
	UNION SELECT 5, 'has REPLICATION' FROM mine WHERE rolreplication
	UNION SELECT 8, 'could change sequences' WHERE current_setting('server_version_num')::int < 160000
		AND EXISTS (SELECT FROM pg_catalog.pg_sequence, mine WHERE has_sequence_privilege(mine.oid, seqrelid, 'USAGE, UPDATE'))
	UNION SELECT 9, 'could end the connections of a program that uses it too' WHERE CASE WHEN EXISTS (SELECT FROM others) THEN EXISTS (SELECT FROM writable) END
)
SELECT power, rank < 5 AS unsafe FROM powers
WHERE (rank = 1 OR NOT EXISTS (SELECT FROM mine WHERE rolsuper)) AND (rank <> 4 OR EXISTS (SELECT FROM powers WHERE rank > 4)) ORDER BY rank, power`

const postgresExcess = postgresFacts + `
SELECT 'could write to ' || min(oid::regclass::text) || CASE WHEN count(*) > 1 THEN ' and ' || count(*) - 1 || ' more' ELSE '' END
	FROM writable HAVING count(*) > 0
UNION ALL SELECT 'could create tables' WHERE EXISTS (SELECT FROM mine, own
	WHERE has_schema_privilege(mine.oid, own.oid, 'CREATE') OR has_database_privilege(mine.oid, current_database(), 'CREATE'))
UNION ALL SELECT 'could create roles or databases' WHERE EXISTS (SELECT FROM mine WHERE rolcreaterole OR rolcreatedb)
UNION ALL SELECT 'has the role ' || rolname FROM mine WHERE rolname IN ('pg_monitor', 'pg_checkpoint', 'pg_maintain', 'pg_create_subscription')
UNION ALL (SELECT DISTINCT 'can call ' || proname || CASE WHEN prosecdef THEN ' with its owner''s rights' ELSE ' in the untrusted language ' || lanname END
	FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = prolang
	WHERE (prosecdef OR lanispl AND NOT lanpltrusted) AND pronamespace IN (SELECT oid FROM own) AND prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
	AND EXISTS (SELECT FROM mine WHERE has_function_privilege(mine.oid, p.oid, 'EXECUTE') AND has_schema_privilege(mine.oid, pronamespace, 'USAGE')) ORDER BY 1)
UNION ALL SELECT 'can send messages to logical replication with pg_logical_emit_message' WHERE current_setting('wal_level') = 'logical'
	AND EXISTS (SELECT FROM pg_catalog.pg_proc p, mine WHERE proname = 'pg_logical_emit_message' AND has_function_privilege(mine.oid, p.oid, 'EXECUTE'))
UNION ALL SELECT 'is in use by another program, whose connections a query could end' WHERE EXISTS (SELECT FROM others) AND NOT EXISTS (SELECT FROM writable)`

func (p *postgres) powers(ctx context.Context) (a Account, err error) {
	result := p.conn.ExecParams(ctx, postgresPowers, nil, nil, nil, nil).Read()
	for _, row := range result.Rows {
		if power, unsafe := string(row[0]), string(row[1]) == "t"; unsafe {
			a.Unsafe = append(a.Unsafe, power)
		} else {
			a.Risky = append(a.Risky, power)
		}
	}
	return a, result.Err
}

func (p *postgres) review(ctx context.Context, a Account) (_ Account, err error) {
	a.Server = "PostgreSQL " + p.conn.ParameterStatus("server_version")
	a.Excess, err = p.texts(ctx, postgresExcess)
	return a, err
}

var (
	// grantLine matches the privileges and their object in a line of SHOW GRANTS. A line that grants a role has a name in place of the first.
	grantLine = text.Pattern(`(?s)^GRANT ([A-Z].*?) ON (.*?) TO `)
	// columnList matches the columns of a privilege, whose names may hold anything.
	columnList = text.Pattern("(?s) \\((?:`[^`]*`|\"[^\"]*\"|[^)`\"])*\\)")
)

// powers sorts the account's privileges, with those of its active roles. A query cannot activate another role.
func (m *mysql) powers(ctx context.Context) (Account, error) {
	lines, err := m.texts(ctx, "SHOW GRANTS")
	return sortGrants(lines), err
}

func sortGrants(lines []string) (a Account) {
	for _, line := range lines {
		grant := grantLine().FindStringSubmatch(columnList().ReplaceAllString(line, ""))
		if grant == nil {
			continue
		}
		object, global := strings.NewReplacer("`", "", `"`, "").Replace(grant[2]), grant[2] == "*.*"
		var unsafe, excess []string
		for privilege := range strings.SplitSeq(grant[1], ",") {
			switch privilege = strings.TrimSpace(privilege); {
			// A query can read files with FILE, and call MySQL's administrative functions with the others.
			case global && (slices.Contains([]string{"ALL PRIVILEGES", "FILE", "SUPER"}, privilege) || strings.HasSuffix(privilege, "_ADMIN") && !slices.Contains(mysqlForStatements, privilege)):
				unsafe = append(unsafe, privilege)
			case privilege == "SELECT" && (global || strings.HasPrefix(object, "mysql.")):
				a.Excess = append(a.Excess, "can read the server's own tables, which hold the password hashes")
			case !slices.Contains(mysqlReads, privilege):
				excess = append(excess, privilege)
			}
		}
		if unsafe != nil {
			a.Unsafe = append(a.Unsafe, "has "+List(unsafe)+" on "+object)
		}
		if excess != nil {
			a.Excess = append(a.Excess, "has "+List(excess)+" on "+object)
		}
	}
	return a
}

var mysqlReads = []string{"USAGE", "SELECT", "SHOW VIEW", "SHOW DATABASES", "SHOW_ROUTINE", "SHOW CREATE ROUTINE"}

// mysqlForStatements come with a managed server's first account. They open only statements that are no queries, and no function.
var mysqlForStatements = []string{"APPLICATION_PASSWORD_ADMIN", "CONNECTION_ADMIN", "ROLE_ADMIN", "SESSION_VARIABLES_ADMIN", "XA_RECOVER_ADMIN"}

func (m *mysql) review(_ context.Context, a Account) (Account, error) {
	a.Server = "MySQL " + m.version
	if number, _, isMariaDB := strings.Cut(m.version, "-MariaDB"); isMariaDB {
		a.Server = "MariaDB " + number
	}
	return a, nil
}
