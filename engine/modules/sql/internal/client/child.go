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

	"countersign/store/text"
)

const (
	childArgument = "--countersign-run-sql"
	// statusMemory is the second process's exit status at its memory limit. A panic gives 2.
	statusMemory = 3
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
	// unsafe returns [Account.Unsafe], and review the other fields.
	unsafe(ctx context.Context) ([]string, error)
	review(ctx context.Context) (Account, error)
	describe(ctx context.Context, table string, out *output) error
	query(ctx context.Context, sql string, out *output) error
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
	late := fmt.Errorf("it took longer than the limit of %s, and was stopped", text.Duration(r.Timeout))
	ctx, cancel := context.WithTimeoutCause(ctx, r.Timeout, late)
	defer cancel()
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
	}
	unsafe, err := s.unsafe(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("the account's privileges could not be checked: %w", err)
	case r.Action == Review:
		out.outcome.Account, err = s.review(ctx)
		out.outcome.Account.Unsafe = unsafe
		return err
	case len(unsafe) > 0:
		return fmt.Errorf("it did not run, as a read-only transaction cannot hold back this account, which %s. This is for the operator. %s", List(unsafe), Remedy(r.Target, unsafe))
	}
	return s.query(ctx, r.SQL, out)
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
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, sqldriver.ErrBadConn) || errors.Is(err, driver.ErrInvalidConn) {
		end.Error += ": the connection was lost"
	}
	o.send(message{End: &end})
	_ = o.to.Flush()
}
