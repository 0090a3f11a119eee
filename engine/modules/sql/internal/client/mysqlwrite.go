package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/store/text"
)

// untransactional finds a table, such as one of MyISAM, whose changes last at once.
const untransactional = `SELECT t.table_name FROM information_schema.tables t JOIN information_schema.engines e ON e.engine = t.engine
	WHERE e.transactions <> 'YES' AND t.table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema') LIMIT 1`

func (m *mysql) execute(ctx context.Context, statement string, out *output) error {
	// What the server refuses here has not run, even if it is of a kind that commits by itself.
	if err := m.parse(ctx, statement); err != nil && number(err) != myNotPreparable {
		return err
	}
	// An error leaves it false, which claims less.
	plain, _ := m.isPlain(ctx, statement)
	if !plain {
		return m.executeAlone(ctx, statement, out)
	}
	tables, err := m.texts(ctx, untransactional)
	if err != nil {
		return err
	}
	if err := m.command(ctx, "START TRANSACTION"); err != nil {
		return err
	}
	if len(tables) > 0 {
		out.committing()
	}
	if err := m.change(ctx, statement, out); err != nil {
		return m.rollBack(ctx, err)
	}
	return out.commit(ctx, func(ctx context.Context) error { return confirmMySQL(m.command(ctx, "COMMIT"), none) })
}

// executeAlone runs a statement that may commit by itself, such as ALTER TABLE or CALL. The transaction
// still undoes a procedure that fails before any commit of its own.
func (m *mysql) executeAlone(ctx context.Context, statement string, out *output) error {
	if err := m.command(ctx, "START TRANSACTION"); err != nil {
		return err
	}
	out.committing()
	switch err := m.change(ctx, statement, out); {
	case err != nil && number(err) == 0 && strings.HasSuffix(err.Error(), "is not registered"): // the driver has sent no file
		return confirmed{errors.New("LOAD DATA LOCAL is not available; use INSERT"), none}
	case err != nil:
		return confirmMySQL(err, partial)
	}
	return out.commit(ctx, func(ctx context.Context) error { return confirmMySQL(m.command(ctx, "COMMIT"), partial) })
}

// change runs a statement, and notes what it has done.
func (m *mysql) change(ctx context.Context, statement string, out *output) error {
	rows, err := m.conn.QueryContext(ctx, statement)
	if err != nil {
		return err
	}
	if err := m.send(rows, out); err != nil {
		return err
	}
	// Unlike a SELECT, this leaves the warnings in place.
	if err := m.command(ctx, "GET DIAGNOSTICS @countersign_rows = ROW_COUNT"); err != nil {
		return err
	}
	if err := m.noteWarnings(ctx, out); err != nil {
		return err
	}
	var changed int
	if err := m.conn.QueryRowContext(ctx, "SELECT @countersign_rows").Scan(&changed); err != nil {
		return err
	}
	if out.outcome.Summary = text.Count(changed, "row") + " affected"; changed < 0 || out.rows > 0 {
		out.outcome.Summary = text.Count(out.rows, "row") + " returned"
	}
	return nil
}

// rollBack follows a statement's failure, and finds out whether the server could undo all of it.
func (m *mysql) rollBack(ctx context.Context, cause error) error {
	if number(cause) == 0 { // the connection is lost, or has rows that were not read
		return cause
	}
	rolledBack := m.command(ctx, "ROLLBACK")
	warnings, err := m.texts(ctx, "SHOW WARNINGS")
	switch {
	case cmp.Or(rolledBack, err) != nil:
		return cause
	case slices.ContainsFunc(warnings, func(w string) bool { return strings.HasPrefix(w, fmt.Sprint("Warning ", myNotRolledBack, " ")) }):
		return confirmed{cause, partial}
	}
	return confirmed{cause, none}
}

// confirmMySQL gives an error its effect if it is the server's answer, and not the end of the connection.
func confirmMySQL(err error, e effect) error {
	// The numbers from 2000 are a client's, which a proxy passes on when it has lost the server.
	if n := number(err); n == 0 || n/1000 == 2 || slices.Contains(myInDoubt, n) {
		return err
	}
	return confirmed{err, e}
}
