package client

import (
	"bufio"
	"context"
	sqldriver "database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"time"
	"unicode/utf8"

	driver "github.com/go-sql-driver/mysql"
	"golang.org/x/sys/unix"
)

const (
	childArgument = "--countersign-run-sql"
	// These are the second process's exit statuses at its limits. A panic gives 2.
	statusMemory = 3
	statusLate   = 4
)

// This runs before main, so that it works in every program that has the module.
func init() {
	if len(os.Args) != 2 || os.Args[1] != childArgument {
		return
	}
	var r Request
	if json.NewDecoder(os.Stdin).Decode(&r) != nil {
		unix.Exit(1)
	}
	go exitPastMemoryLimit()
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // an error means the same as the end
		stop()
	}()
	out := &output{request: r, to: bufio.NewWriterSize(os.Stdout, 64<<10)}
	out.finish(serve(ctx, r, out))
	unix.Exit(0)
}

// exitPastMemoryLimit asks the kernel, as SQLite's memory is not on Go's heap.
func exitPastMemoryLimit() {
	debug.SetMemoryLimit(maxMemoryBytes / 2) // so that garbage alone does not reach the limit
	for range time.Tick(10 * time.Millisecond) {
		var size, resident, shared int
		pages, _ := os.ReadFile("/proc/self/statm") // this process was started through /proc
		if _, err := fmt.Sscan(string(pages), &size, &resident, &shared); err == nil && (resident-shared)*os.Getpagesize() > maxMemoryBytes {
			unix.Exit(statusMemory)
		}
	}
}

// A session is one connection. Unless the request is to execute, it is in a read-only transaction that is never committed.
type session interface {
	// powers fills in at least [Account.Unsafe] and [Account.Risky], and review adds the rest.
	powers(ctx context.Context) (Account, error)
	review(ctx context.Context, a Account) (Account, error)
	// isMalformed is false when in doubt.
	isMalformed(ctx context.Context, sql string) bool
	describe(ctx context.Context, table string, out *output) error
	query(ctx context.Context, sql string, a Account, out *output) error
	// execute calls out.committing before any step that can leave a lasting change.
	execute(ctx context.Context, sql string, out *output) error
	// close ends a statement that may still be running, and rolls back what is not committed.
	close(ctx context.Context, stillRunning bool)
}

func connect(ctx context.Context, r Request) (s session, err error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	switch r.Target.Dialect {
	case Postgres:
		s, err = connectPostgres(ctx, r)
	case MySQL:
		s, err = connectMySQL(ctx, r)
	default:
		s, err = openSQLite(r)
	}
	if err != nil {
		return nil, fmt.Errorf("the database cannot be opened: %w", err)
	}
	return s, nil
}

func serve(ctx context.Context, r Request, out *output) error {
	s, err := connect(ctx, r)
	if err != nil {
		return err
	}
	// The server has the same limit, for the case that this process is killed. This one cannot be lifted by a statement.
	late := r.errLate()
	ctx, cancel := context.WithTimeoutCause(ctx, r.Timeout, late)
	defer cancel()
	if r.Action != Execute {
		// SQLite cannot be interrupted within a call of a function. A change is left to end in order, as its journal would stay.
		time.AfterFunc(r.Timeout+2*stopTimeout, func() { unix.Exit(statusLate) })
	}
	err = perform(ctx, s, r, out)
	// MySQL lets some interrupted queries end as if they had succeeded.
	if ctx.Err() != nil && !errors.Is(err, errEnough) && (r.Action != Execute || err != nil && !out.inCommit) {
		err = errors.New("it was stopped")
		if errors.Is(context.Cause(ctx), late) {
			err = late
		}
	}
	closing, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	s.close(closing, err != nil)
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func perform(ctx context.Context, s session, r Request, out *output) error {
	switch r.Action {
	case Execute:
		return s.execute(ctx, r.SQL, out)
	case Describe:
		return s.describe(ctx, r.Table, out)
	case Check:
		out.outcome.Malformed = s.isMalformed(ctx, r.SQL)
		return nil
	}
	account, err := s.powers(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("the account's privileges could not be checked: %w", err)
	case r.Action == Review:
		out.outcome.Account, err = s.review(ctx, account)
		return err
	case len(account.Unsafe) > 0:
		return fmt.Errorf("it did not run, as a read-only transaction cannot hold back this account, which %s. This is for the operator. %s", List(account.Unsafe), Remedy(r.Target, account.Unsafe))
	}
	return s.query(ctx, r.SQL, account, out)
}

// An output sends a request's messages. It ignores errors in writing, as the first process then is gone and this one is killed.
type output struct {
	request Request
	to      *bufio.Writer
	outcome Outcome
	rows    int
	// inCommit means that the statement itself has ended, so its time limit no longer holds.
	inCommit bool
}

func (o *output) send(m message) { _ = json.NewEncoder(o.to).Encode(m) }

func (o *output) columns(names []string) { o.send(message{Columns: names}) }

func (o *output) note(note string) { o.outcome.Notes = append(o.outcome.Notes, note) }

// row returns errEnough after the last row that a query was asked for. An executed statement always runs to its end.
func (o *output) row(values []Value) error {
	o.rows++
	taken := o.rows - o.request.Skip
	if taken < 1 || taken > o.request.Take {
		return nil
	}
	size := 0
	for i, v := range values {
		size += len(v.Data)
		if v.Kind == Text && !utf8.Valid(v.Data) {
			values[i].Kind = Binary
		}
	}
	if size > maxRowBytes {
		return fmt.Errorf("row %d has over %d MiB; leave out its large columns, or take a part with substr()", o.rows, maxRowBytes>>20)
	}
	o.send(message{Row: values})
	if taken == o.request.Take && o.request.Action != Execute {
		return errEnough
	}
	return nil
}

// committing returns once the first process is sure to learn that a change may last.
func (o *output) committing() {
	o.send(message{Committing: true})
	_ = o.to.Flush()
}

// commit runs the last step of a transaction, unless the statement has been stopped. Once begun, it is not given up early.
func (o *output) commit(ctx context.Context, step func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	o.inCommit = true
	o.committing()
	return step(ctx)
}

func (o *output) finish(err error) {
	end := ending{Outcome: o.outcome}
	if err != nil {
		known, _ := errors.AsType[confirmed](err)
		end.Error, end.Effect = err.Error(), known.effect
	}
	if len(end.Error) > maxErrorBytes { // cutting it could split a secret, which then would not be masked
		end.Error = fmt.Sprintf("the database gave an error of over %d KiB, which probably quotes a long value", maxErrorBytes>>10)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, sqldriver.ErrBadConn) || errors.Is(err, driver.ErrInvalidConn) {
		end.Error += ": the connection was lost"
	}
	o.send(message{End: &end})
	_ = o.to.Flush()
}
