package client

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"
)

// A sqliteConn uses SQLite's own interface. The driver for database/sql runs every statement of a text,
// and rewrites text in columns that are declared as dates. Memory for strings is freed with the process.
type sqliteConn struct {
	tls *libc.TLS
	db  uintptr
}

const pointerBytes = int(unsafe.Sizeof(uintptr(0)))

func cString(s string) uintptr {
	p, err := libc.CString(s)
	if err != nil {
		panic(err) // out of memory
	}
	return p
}

// openSQLiteConn never creates a file, and takes a path without symlinks.
func openSQLiteConn(path string, flags int32, lockWait time.Duration) (*sqliteConn, error) {
	c := &sqliteConn{tls: libc.NewTLS()}
	handle := c.tls.Alloc(pointerBytes)
	code := lib.Xsqlite3_open_v2(c.tls, cString(path), handle, flags|lib.SQLITE_OPEN_NOFOLLOW, 0)
	if c.db = libc.AtomicLoadPUintptr(handle); code != lib.SQLITE_OK {
		return nil, c.lastError()
	}
	lib.Xsqlite3_busy_timeout(c.tls, c.db, int32(lockWait.Milliseconds()))
	lib.Xsqlite3_limit(c.tls, c.db, lib.SQLITE_LIMIT_ATTACHED, 0)
	lib.Xsqlite3_limit(c.tls, c.db, lib.SQLITE_LIMIT_LENGTH, maxMemoryBytes/4)
	// With DQS, a misspelt column in double quotes would silently be a text.
	for option, value := range map[int32]int32{lib.SQLITE_DBCONFIG_DEFENSIVE: 1, lib.SQLITE_DBCONFIG_DQS_DML: 0} {
		if lib.Xsqlite3_db_config(c.tls, c.db, option, libc.NewVaList(value, uintptr(0))) != lib.SQLITE_OK {
			return nil, c.lastError()
		}
	}
	return c, nil
}

func (c *sqliteConn) lastError() error {
	message := libc.GoString(lib.Xsqlite3_errmsg(c.tls, c.db))
	switch lib.Xsqlite3_extended_errcode(c.tls, c.db) {
	case lib.SQLITE_AUTH:
		message += ": ATTACH, VACUUM and PRAGMAs that set something are not available"
	case lib.SQLITE_IOERR_WRITE:
		message += fmt.Sprintf(": a query gets this when it sorts or groups over %d GiB", maxSortBytes>>30)
	}
	return errors.New(message)
}

// authorize has SQLite ask [authorizer] about each action, while it compiles a statement.
func (c *sqliteConn) authorize() {
	callback := authorizer // SQLite, as translated to Go, takes a function as the address that a func value holds
	lib.Xsqlite3_set_authorizer(c.tls, c.db, *(*uintptr)(unsafe.Pointer(&callback)), 0)
}

// pragmasWithArgument are those whose argument only says what to look at, and the one that a migration sets.
var pragmasWithArgument = []string{
	"table_info", "table_xinfo", "table_list", "index_list", "index_info", "index_xinfo", "foreign_key_list", "foreign_key_check",
	"integrity_check", "quick_check", "user_version",
}

// authorizer refuses other files, and the PRAGMAs that set something, which many do as soon as they are compiled.
func authorizer(_ *libc.TLS, _ uintptr, action int32, name, argument, _, _ uintptr) int32 {
	sets := action == lib.SQLITE_PRAGMA && argument != 0 && !slices.Contains(pragmasWithArgument, strings.ToLower(libc.GoString(name)))
	if sets || action == lib.SQLITE_ATTACH {
		return lib.SQLITE_DENY
	}
	return lib.SQLITE_OK
}

// interrupt may be called from another goroutine.
func (c *sqliteConn) interrupt() { lib.Xsqlite3_interrupt(libc.NewTLS(), c.db) }

func (c *sqliteConn) inTransaction() bool { return lib.Xsqlite3_get_autocommit(c.tls, c.db) == 0 }

func (c *sqliteConn) changes() int { return int(lib.Xsqlite3_changes64(c.tls, c.db)) }

func (c *sqliteConn) close() { lib.Xsqlite3_close_v2(c.tls, c.db) }

type sqliteStatement struct {
	*sqliteConn
	handle uintptr
}

// prepare compiles a statement, and refuses a text in which SQLite finds a second one.
func (c *sqliteConn) prepare(sql string, parameters ...string) (sqliteStatement, error) {
	first, rest, err := c.compile(cString(sql))
	switch {
	case err != nil:
		return first, err
	case first.handle == 0:
		return first, errNoStatement
	}
	if second, _, err := c.compile(rest); err != nil || second.handle != 0 {
		first.close()
		second.close()
		return first, errors.New("sql holds a second statement; send one in each call")
	}
	if int(lib.Xsqlite3_bind_parameter_count(c.tls, first.handle)) != len(parameters) {
		first.close()
		return first, errors.New("sql has a parameter, which would be NULL; write its value in the statement")
	}
	for i, parameter := range parameters {
		lib.Xsqlite3_bind_text(c.tls, first.handle, int32(i+1), cString(parameter), -1, 0)
	}
	return first, nil
}

func (c *sqliteConn) compile(sql uintptr) (s sqliteStatement, rest uintptr, err error) {
	handle, tail := c.tls.Alloc(pointerBytes), c.tls.Alloc(pointerBytes)
	if lib.Xsqlite3_prepare_v2(c.tls, c.db, sql, -1, handle, tail) != lib.SQLITE_OK {
		return sqliteStatement{c, 0}, 0, c.lastError()
	}
	return sqliteStatement{c, libc.AtomicLoadPUintptr(handle)}, libc.AtomicLoadPUintptr(tail), nil
}

func (s sqliteStatement) close() { lib.Xsqlite3_finalize(s.tls, s.handle) }

func (s sqliteStatement) onlyReads() bool { return lib.Xsqlite3_stmt_readonly(s.tls, s.handle) != 0 }

func (s sqliteStatement) columns() (names []string) {
	for i := range lib.Xsqlite3_column_count(s.tls, s.handle) {
		names = append(names, libc.GoString(lib.Xsqlite3_column_name(s.tls, s.handle, i)))
	}
	return names
}

// step reports whether there is another row.
func (s sqliteStatement) step() (bool, error) {
	switch lib.Xsqlite3_step(s.tls, s.handle) {
	case lib.SQLITE_ROW:
		return true, nil
	case lib.SQLITE_DONE:
		return false, nil
	}
	return false, s.lastError()
}

// value is valid until the next step.
func (s sqliteStatement) value(column int) Value {
	i := int32(column)
	kind, read := Text, lib.Xsqlite3_column_text
	switch lib.Xsqlite3_column_type(s.tls, s.handle, i) {
	case lib.SQLITE_NULL:
		return Value{}
	case lib.SQLITE_FLOAT:
		return floatValue(lib.Xsqlite3_column_double(s.tls, s.handle, i), 64)
	case lib.SQLITE_INTEGER:
		kind = Literal
	case lib.SQLITE_BLOB:
		kind, read = Binary, lib.Xsqlite3_column_blob
	}
	data := read(s.tls, s.handle, i)
	return Value{kind, libc.GoBytes(data, int(lib.Xsqlite3_column_bytes(s.tls, s.handle, i)))}
}
