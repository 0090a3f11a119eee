package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"
)

// ErrUnreadable means that a row holds something other than what its columns should.
var ErrUnreadable = errors.New("a stored row cannot be read")

// A Querier is a [*DB] or a [*Tx]. Queries must be constants, with values as arguments.
type Querier interface {
	statement(query string) (*sql.Stmt, error)
	failed(error) error
}

// All returns every row of the query. For each, fields lists where the columns go.
func All[T any](q Querier, fields func(*T) []any, query string, args ...any) ([]T, error) {
	stmt, err := q.statement(query)
	if err != nil {
		return nil, q.failed(err)
	}
	rows, err := stmt.Query(bind(args)...)
	if err != nil {
		return nil, q.failed(err)
	}
	defer rows.Close()
	all := []T{}
	for rows.Next() {
		var row T
		targets := fields(&row)
		for i, target := range targets {
			if t, ok := target.(*time.Time); ok {
				targets[i] = (*millis)(t)
			}
		}
		if err := rows.Scan(targets...); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
		}
		all = append(all, row)
	}
	return all, q.failed(rows.Err())
}

// One returns the query's first row, or [ErrNotFound].
func One[T any](q Querier, fields func(*T) []any, query string, args ...any) (T, error) {
	row, found, err := Maybe(q, fields, query, args...)
	if err == nil && !found {
		err = ErrNotFound
	}
	return row, err
}

// Maybe returns the query's first row, if it has one.
func Maybe[T any](q Querier, fields func(*T) []any, query string, args ...any) (row T, found bool, err error) {
	all, err := All(q, fields, query, args...)
	if err != nil || len(all) == 0 {
		return row, false, err
	}
	return all[0], true, nil
}

// Column is the fields function of a query with a single column.
func Column[T any](v *T) []any { return []any{v} }

// Value returns the single value that the query gives, or [ErrNotFound].
func Value[T any](q Querier, query string, args ...any) (T, error) {
	return One(q, Column[T], query, args...)
}

// Values returns the single column that the query gives.
func Values[T any](q Querier, query string, args ...any) ([]T, error) {
	return All(q, Column[T], query, args...)
}

// JSON stores v in a column as JSON, or, given a pointer, reads it from one.
func JSON(v any) any { return jsonColumn{v} }

type jsonColumn struct{ v any }

func (c jsonColumn) Value() (driver.Value, error) {
	text, err := json.Marshal(c.v)
	return string(text), err
}

func (c jsonColumn) Scan(column any) error {
	text, ok := column.(string)
	if !ok {
		return fmt.Errorf("expected JSON text, found %T", column)
	}
	return json.Unmarshal([]byte(text), c.v)
}

type millis time.Time

func (m *millis) Scan(column any) error {
	n, ok := column.(int64)
	if !ok && column != nil {
		return fmt.Errorf("expected a time in milliseconds, found %T", column)
	}
	if n != 0 {
		*m = millis(time.UnixMilli(n).UTC())
	}
	return nil
}

func bind(args []any) []any {
	bound := make([]any, len(args))
	for i, arg := range args {
		bound[i] = arg
		if t, ok := arg.(time.Time); ok {
			bound[i] = int64(0)
			if !t.IsZero() {
				bound[i] = t.UnixMilli()
			}
		}
	}
	return bound
}

// statements keeps each query prepared. Queries are constants, so it stays small.
type statements struct {
	prepare func(context.Context, string) (*sql.Stmt, error)
	byQuery sync.Map // of *sql.Stmt
}

func (s *statements) get(query string) (*sql.Stmt, error) {
	if stmt, found := s.byQuery.Load(query); found {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := s.prepare(context.Background(), query)
	if err != nil {
		return nil, err
	}
	if earlier, found := s.byQuery.LoadOrStore(query, stmt); found {
		return earlier.(*sql.Stmt), stmt.Close()
	}
	return stmt, nil
}

func (s *statements) close() error {
	var errs []error
	for _, stmt := range s.byQuery.Range {
		errs = append(errs, stmt.(*sql.Stmt).Close())
	}
	return errors.Join(errs...)
}
