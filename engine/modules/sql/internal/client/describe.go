package client

import "context"

// Each dialect has a query that lists the tables and views with their columns, and one that lists the parts of one table.
// The table's name is always a parameter.

const postgresTables = `
SELECT c.oid::regclass::text AS "table", CASE WHEN relkind IN ('v', 'm') THEN 'view' ELSE 'table' END AS kind,
	(SELECT string_agg(quote_ident(attname) || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum) FROM pg_attribute
		WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND has_column_privilege(c.oid, attnum, 'SELECT')) AS columns
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition AND nspname !~ '^pg_|^information_schema$'
	AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
ORDER BY 1`

const postgresParts = `
WITH t AS (SELECT oid FROM pg_class WHERE (oid::regclass::text = $1 OR relnamespace::regnamespace || '.' || relname = $1 OR relname = $1 AND pg_table_is_visible(oid))
	AND has_any_column_privilege(oid, 'SELECT') ORDER BY oid::regclass::text = $1 DESC LIMIT 1)
SELECT part, name, definition FROM (
	SELECT 0, 0, 'comment', '', obj_description(oid, 'pg_class') FROM t WHERE obj_description(oid, 'pg_class') IS NOT NULL
	UNION ALL SELECT 1, attnum, 'column', quote_ident(attname), concat_ws(' ', format_type(atttypid, atttypmod),
			(SELECT '(' || string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) || ')' FROM pg_enum WHERE enumtypid = atttypid),
			CASE WHEN attnotnull THEN 'NOT NULL' END, CASE WHEN attidentity <> '' THEN 'IDENTITY' END,
			CASE WHEN attgenerated <> '' THEN 'GENERATED AS ' ELSE 'DEFAULT ' END || pg_get_expr(adbin, adrelid), '-- ' || col_description(attrelid, attnum))
		FROM t JOIN pg_attribute ON attrelid = t.oid LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
		WHERE attnum > 0 AND NOT attisdropped AND has_column_privilege(t.oid, attnum, 'SELECT')
	UNION ALL SELECT 2, 0, 'constraint', conname, pg_get_constraintdef(c.oid) FROM t JOIN pg_constraint c ON conrelid = t.oid WHERE contype <> 'n'
	UNION ALL SELECT 3, 0, 'index', indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM t JOIN pg_index ON indrelid = t.oid WHERE NOT indisprimary
) AS parts (rank, position, part, name, definition) ORDER BY rank, position, name`

func (p *postgres) describe(ctx context.Context, table string, out *output) error {
	if table == "" {
		return p.run(ctx, postgresTables, nil, out)
	}
	return p.run(ctx, postgresParts, [][]byte{[]byte(table)}, out)
}

const mysqlTables = "SELECT CONVERT(c.table_name, CHAR) AS `table`, " + `IF(MIN(t.table_type) = 'VIEW', 'view', 'table') AS kind,
	CONVERT(GROUP_CONCAT(c.column_name, ' ', c.column_type ORDER BY c.ordinal_position SEPARATOR ', '), CHAR) AS columns
FROM information_schema.columns c JOIN information_schema.tables t ON CAST(t.table_name AS BINARY) = CAST(c.table_name AS BINARY)
WHERE c.table_schema = DATABASE() AND t.table_schema = DATABASE() GROUP BY CAST(c.table_name AS BINARY), c.table_name ORDER BY 1`

const mysqlParts = `
SELECT part, CONVERT(name, CHAR) AS name, CONVERT(definition, CHAR) AS definition FROM (
	SELECT 0 AS section, 0 AS position, 'comment' AS part, '' AS name, CONVERT(table_comment, CHAR) AS definition
		FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ? AND table_comment NOT IN ('', 'VIEW')
	UNION ALL SELECT 1, ordinal_position, 'column', CONVERT(column_name, CHAR), CONVERT(CONCAT_WS(' ', column_type, IF(is_nullable = 'NO', 'NOT NULL', NULL),
			CONCAT('DEFAULT ', NULLIF(column_default, 'NULL')), NULLIF(extra, ''), CONCAT('-- ', NULLIF(column_comment, ''))), CHAR)
		FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ?
	UNION ALL SELECT 2, 0, 'constraint', CONVERT(constraint_name, CHAR), CONVERT(CONCAT('FOREIGN KEY (', GROUP_CONCAT(column_name ORDER BY ordinal_position), ') REFERENCES ',
			MIN(referenced_table_name), '(', GROUP_CONCAT(referenced_column_name ORDER BY ordinal_position), ')'), CHAR)
		FROM information_schema.key_column_usage WHERE table_schema = DATABASE() AND table_name = ? AND referenced_table_name IS NOT NULL GROUP BY constraint_name
	UNION ALL SELECT 3, 0, 'index', CONVERT(index_name, CHAR), CONVERT(CONCAT(IF(MIN(non_unique), '', 'UNIQUE '), '(', GROUP_CONCAT(column_name ORDER BY seq_in_index), ')'), CHAR)
		FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = ? GROUP BY index_name
) AS parts ORDER BY section, position, 2`

func (m *mysql) describe(ctx context.Context, table string, out *output) error {
	if table == "" {
		return m.read(ctx, mysqlTables, out)
	}
	return m.read(ctx, mysqlParts, out, table, table, table, table)
}

// sqliteTables does not compile views and virtual tables, as a broken one would fail the whole list.
const sqliteTables = `
SELECT name AS "table", type AS kind, CASE WHEN rootpage > 0
	THEN (SELECT group_concat(trim(c.name || ' ' || c.type), ', ') FROM pragma_table_xinfo(s.name) c) ELSE sql END AS columns
FROM sqlite_schema s WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name`

const sqliteParts = `SELECT type AS part, name, sql AS definition FROM sqlite_schema WHERE tbl_name = ? COLLATE NOCASE AND sql IS NOT NULL ORDER BY rowid`

func (s *sqlite) describe(ctx context.Context, table string, out *output) error {
	if table == "" {
		return s.run(ctx, sqliteTables, out)
	}
	return s.run(ctx, sqliteParts, out, table)
}
