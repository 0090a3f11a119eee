package client

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	driver "github.com/go-sql-driver/mysql"

	"countersign/store/text"
)

// MySQL's and MariaDB's numbers for errors and warnings.
const (
	mySyntax        = 1064
	myNotRolledBack = 1196
	myNotPreparable = 1295
	myViewNotShown  = 1345
)

// myInDoubt are errors that say nothing of a commit's fate: a shutdown, a failed commit, an interruption, a kill and a time limit.
var myInDoubt = []uint16{1053, 1180, 1317, 1927, 1969, 3024}

const mostWarnings = 5

type mysql struct {
	pool *sql.DB
	conn *sql.Conn
	// id is the connection's, on the server that host names.
	id                  int64
	host, version, zone string
}

const mysqlHost = `CONCAT(@@hostname, ':', @@port)`

// connectMySQL leaves the driver's defaults, by which the server refuses a second statement and LOAD DATA LOCAL gets no file.
func connectMySQL(ctx context.Context, r Request) (_ *mysql, err error) {
	t, config := r.Target, driver.NewConfig()
	config.Net, config.Addr, config.DBName, config.User, config.Passwd = "tcp", t.address(), t.Database, t.User, t.Password
	if t.Socket != "" {
		config.Net = "unix"
	}
	if config.TLS, err = t.tlsConfig(); err != nil {
		return nil, err
	}
	connector, err := driver.NewConnector(config)
	if err != nil {
		return nil, err
	}
	m := &mysql{pool: sql.OpenDB(connector)}
	if m.conn, err = m.pool.Conn(ctx); err != nil {
		return nil, err
	}
	const facts = `SELECT CONNECTION_ID(), ` + mysqlHost + `, VERSION(), IF(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone)`
	if err := m.conn.QueryRowContext(ctx, facts).Scan(&m.id, &m.host, &m.version, &m.zone); err != nil {
		return nil, err
	}
	return m, m.command(ctx, m.opening(r)...)
}

// opening returns the statements that prepare the session.
func (m *mysql) opening(r Request) []string {
	limit := r.Timeout + serverDelay
	timeLimit := fmt.Sprintf("max_execution_time = %d", limit.Milliseconds())
	if strings.Contains(m.version, "MariaDB") {
		timeLimit = fmt.Sprintf("max_statement_time = %.3f", limit.Seconds())
	}
	statements := []string{"SET NAMES utf8mb4", fmt.Sprintf("SET SESSION %s, lock_wait_timeout = %d, wait_timeout = %[2]d, group_concat_max_len = %d, sql_select_limit = 18446744073709551615",
		timeLimit, int(limit.Seconds())+1, maxRowBytes)}
	if r.Action == Execute {
		return statements
	}
	// The session's mode also holds after an implicit commit, which would end a read-only transaction.
	return append(statements, "SET SESSION TRANSACTION READ ONLY", "START TRANSACTION READ ONLY")
}

// command runs statements of our own.
func (m *mysql) command(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := m.conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// texts returns the rows of a query of our own, each with its columns joined by spaces.
func (m *mysql) texts(ctx context.Context, query string) (texts []string, err error) {
	rows, err := m.conn.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	err = scanRows(rows, func(values []Value) error {
		var words []string
		for _, v := range values {
			words = append(words, string(v.Data))
		}
		texts = append(texts, strings.Join(words, " "))
		return nil
	})
	return texts, err
}

// parse has the server read a statement without running it.
func (m *mysql) parse(ctx context.Context, statement string) error {
	prepared, err := m.conn.PrepareContext(ctx, statement)
	if err != nil {
		return err
	}
	return prepared.Close()
}

// isPlain asks the server whether a statement is a query, INSERT, REPLACE, UPDATE or DELETE, as its grammar takes nothing
// else in this place. Only those are held by a transaction: the others can commit, or change the session or the server.
func (m *mysql) isPlain(ctx context.Context, statement string) (bool, error) {
	switch err := m.parse(ctx, "EXPLAIN FORMAT=JSON "+statement); number(err) {
	case mySyntax:
		return false, nil
	case myViewNotShown: // it was parsed, and only its plan is kept from this account
		return true, nil
	default:
		return err == nil, err
	}
}

// number returns that of the server's error, or 0.
func number(err error) uint16 {
	if e, is := errors.AsType[*driver.MySQLError](err); is {
		return e.Number
	}
	return 0
}

// reports matches the statements that only report. No server can be asked for their kind, as they cannot stand after EXPLAIN.
// The first word decides which rule of the grammar applies, and the read-only transaction holds for them too.
var reports = text.Pattern(`^(?:[Ss][Hh][Oo][Ww]|[Ee][Xx][Pp][Ll][Aa][Ii][Nn]|[Dd][Ee][Ss][Cc](?:[Rr][Ii][Bb][Ee])?)\s`)

func (m *mysql) isMalformed(ctx context.Context, statement string) bool {
	return number(m.parse(ctx, statement)) == mySyntax
}

func (m *mysql) query(ctx context.Context, statement string, _ Account, out *output) error {
	// The comments before the word are not sent, as the server runs some comments.
	if report := FromFirstWord(statement); reports().MatchString(report) {
		return m.read(ctx, report, out)
	}
	plain, err := m.isPlain(ctx, statement)
	if err != nil {
		return err
	}
	if plain {
		return m.read(ctx, statement, out)
	}
	if err := m.parse(ctx, statement); number(err) == mySyntax {
		return fmt.Errorf("%w. %w", errNoQuery, err)
	}
	return errNoQuery
}

// read prepares the statement, as only that protocol gives a FLOAT with all its digits.
func (m *mysql) read(ctx context.Context, statement string, out *output, args ...any) error {
	prepared, err := m.conn.PrepareContext(ctx, statement)
	if err != nil {
		return err
	}
	rows, err := prepared.QueryContext(ctx, args...)
	if err != nil {
		return err
	}
	if names, _ := rows.Columns(); len(names) == 0 { // the rows are open, so there is no error
		return errNoQuery
	}
	if err := m.send(rows, out); err != nil {
		return err
	}
	return m.noteWarnings(ctx, out)
}

// send passes on the first result, and reads to the end of any others. After an error it leaves the rows
// open, as closing them would wait for all that the server has yet to send.
func (m *mysql) send(rows *sql.Rows, out *output) error {
	types, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	var names []string
	for _, column := range types {
		names = append(names, column.Name())
	}
	if names != nil {
		out.columns(names)
	}
	if slices.ContainsFunc(types, func(c *sql.ColumnType) bool { return c.DatabaseTypeName() == "TIMESTAMP" }) {
		out.note("TIMESTAMP values are in the server's time zone, " + m.zone + ".")
	}
	if err := scanRows(rows, out.row); err != nil {
		return err
	}
	return rows.Close()
}

// noteWarnings matters because the server only warns of a result that it has cut short, or a value that it has changed.
func (m *mysql) noteWarnings(ctx context.Context, out *output) error {
	warnings, err := m.texts(ctx, fmt.Sprint("SHOW WARNINGS LIMIT ", mostWarnings))
	for _, warning := range warnings {
		if !strings.HasPrefix(warning, "Note 1003 ") { // EXPLAIN's copy of the query
			out.note("The server says: " + warning)
		}
	}
	return err
}

func scanRows(rows *sql.Rows, each func([]Value) error) error {
	types, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	cells, targets := make([]any, len(types)), make([]any, len(types))
	for i := range cells {
		targets[i] = &cells[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		values := make([]Value, len(cells))
		for i, cell := range cells {
			values[i] = mysqlValue(types[i].DatabaseTypeName(), cell)
		}
		if err := each(values); err != nil {
			return err
		}
	}
	return rows.Err()
}

func mysqlValue(typeName string, cell any) Value {
	var data []byte
	switch v := cell.(type) {
	case nil:
		return Value{}
	case float32:
		return floatValue(float64(v), 32)
	case float64:
		return floatValue(v, 64)
	case []byte:
		data = v
	default:
		return Value{Literal, fmt.Append(nil, v)}
	}
	switch {
	case typeName == "BIT":
		var bits uint64
		for _, b := range data {
			bits = bits<<8 | uint64(b)
		}
		return Value{Literal, strconv.AppendUint(nil, bits, 10)}
	case typeName == "DECIMAL", strings.HasSuffix(typeName, "INT"):
		return Value{Literal, data}
	case strings.HasSuffix(typeName, "BLOB"), strings.HasSuffix(typeName, "BINARY"), typeName == "GEOMETRY", typeName == "VECTOR":
		return Value{Binary, data}
	}
	return Value{Text, data}
}

// close kills the connection from a second one, as the server goes on with a statement whose client has gone.
func (m *mysql) close(ctx context.Context, stillRunning bool) {
	// No error matters: the server rolls back when the connection ends, and has a time limit of its own.
	if !stillRunning {
		_ = errors.Join(m.conn.Close(), m.pool.Close())
		return
	}
	second, err := m.pool.Conn(ctx)
	if err != nil {
		return
	}
	// Behind a load balancer, the same id could be somebody else's on another server.
	var host string
	if second.QueryRowContext(ctx, "SELECT "+mysqlHost).Scan(&host) == nil && host == m.host {
		_, _ = second.ExecContext(ctx, fmt.Sprint("KILL ", m.id))
	}
	_ = second.Raw(func(conn any) error { return conn.(io.Closer).Close() }) // closing the pool would wait for the first one
}
