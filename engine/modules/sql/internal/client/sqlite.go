package client

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"

	"golang.org/x/sys/unix"
	lib "modernc.org/sqlite/lib"

	"countersign/store/text"
)

// maxSortBytes limits each temporary file of a query, which an endless one would otherwise grow until its time is up.
const maxSortBytes = 1 << 30

type sqlite struct{ *sqliteConn }

// ownTables finds a database of Countersign's, which holds everybody's conversations, under whatever name.
const ownTables = `SELECT count(*) FROM sqlite_schema WHERE name IN ('audit', 'proposals', 'grants', 'migrations', 'job_parts') HAVING count(*) = 5`

func openSQLite(r Request) (*sqlite, error) {
	flags, opening := int32(lib.SQLITE_OPEN_READWRITE), []string{"PRAGMA foreign_keys = ON"}
	if r.Action != Execute {
		flags, opening = lib.SQLITE_OPEN_READONLY, []string{"PRAGMA query_only = ON", "BEGIN"}
		_ = unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: maxSortBytes, Max: maxSortBytes}) // it fails if the limit is lower already
	}
	conn, err := openSQLiteConn(r.Target.Path, flags, min(r.Timeout, connectTimeout))
	if err != nil {
		return nil, err
	}
	s := &sqlite{conn}
	for _, statement := range opening {
		if err := s.run(context.Background(), statement, nil); err != nil {
			return nil, err
		}
	}
	own, err := s.text(ownTables)
	if err == nil && own != "" {
		err = errors.New("it is a database of Countersign's own, which no agent may read")
	}
	s.authorize()
	return s, err
}

// text returns the first value of a query of our own, or "".
func (s *sqlite) text(sql string) (string, error) {
	statement, err := s.prepare(sql)
	if err != nil {
		return "", err
	}
	defer statement.close()
	if more, err := statement.step(); !more {
		return "", err
	}
	return string(statement.value(0).Data), nil
}

func (*sqlite) powers(context.Context) (Account, error) { return Account{}, nil }

func (*sqlite) review(context.Context, Account) (Account, error) {
	return Account{Server: "SQLite " + lib.SQLITE_VERSION}, nil
}

// malformed matches SQLite's errors for a text that it cannot parse, which have no code of their own, and ours from prepare.
var malformed = text.Pattern(`: syntax error$|^(?:incomplete input|unrecognized token|not authorized|sql )`)

func (s *sqlite) isMalformed(_ context.Context, sql string) bool {
	statement, err := s.prepare(sql)
	if err != nil {
		return malformed().MatchString(err.Error())
	}
	statement.close()
	return false
}

func (s *sqlite) query(ctx context.Context, sql string, _ Account, out *output) error {
	statement, err := s.prepare(sql)
	if err != nil {
		return err
	}
	defer statement.close()
	if !statement.onlyReads() || len(statement.columns()) == 0 {
		return errNoQuery
	}
	return statement.send(ctx, out)
}

// run runs a statement with texts for its parameters. Out may be nil if it gives no rows.
func (s *sqlite) run(ctx context.Context, sql string, out *output, parameters ...string) error {
	statement, err := s.prepare(sql, parameters...)
	if err != nil {
		return err
	}
	defer statement.close()
	return statement.send(ctx, out)
}

func (s sqliteStatement) send(ctx context.Context, out *output) error {
	defer context.AfterFunc(ctx, s.interrupt)()
	names := s.columns()
	if names != nil {
		out.columns(names)
	}
	for {
		if more, err := s.step(); !more {
			return err
		}
		values := make([]Value, len(names))
		for i := range values {
			values[i] = s.value(i)
		}
		if err := out.row(values); err != nil {
			return err
		}
	}
}

func (s *sqlite) execute(ctx context.Context, sql string, out *output) error {
	if err := s.run(ctx, "BEGIN IMMEDIATE", nil); err != nil {
		return err
	}
	before, err := s.text("PRAGMA schema_version")
	if err != nil {
		return err
	}
	if err := s.run(ctx, sql, out); err != nil {
		return err
	}
	out.outcome.Summary = text.Count(s.changes(), "row") + " affected"
	if after, _ := s.text("PRAGMA schema_version"); after != before { // an error would recur at the commit
		out.outcome.Summary = "the schema is changed"
	}
	return out.commit(ctx, func(ctx context.Context) error {
		err := s.run(ctx, "COMMIT", nil)
		if err != nil && s.inTransaction() { // a lock or a deferred constraint
			return confirmed{err, none}
		}
		return err
	})
}

// close rolls back, as a journal that is left behind would keep readers out until the next write.
func (s *sqlite) close(context.Context, bool) { s.sqliteConn.close() }

// floatValue gives the fewest digits that stand for exactly this number, and an exponent only where JSON has one.
func floatValue(f float64, bits int) Value {
	if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
		return Value{Literal, strconv.AppendFloat(nil, f, 'g', -1, bits)}
	}
	digits := strconv.FormatFloat(f, 'f', -1, bits)
	if f == math.Trunc(f) { // so that it is not taken for an exact integer
		return Value{Literal, fmt.Appendf(nil, "%s.0", digits)}
	}
	return Value{Literal, []byte(digits)}
}
