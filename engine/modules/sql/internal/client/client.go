// Package client runs one statement against PostgreSQL, MySQL, MariaDB or SQLite.
//
// Each statement gets a session of its own, in a second process of our own program. That process has no
// PG* variables and no home folder, so no driver finds settings there, and it can be stopped at its
// limits on time and memory, which a goroutine cannot.
//
// This package is not part of the promised API and may change.
package client

import (
	"errors"
	"fmt"
	"time"

	"countersign/store/text"
)

const (
	connectTimeout = 10 * time.Second
	commitTimeout  = 30 * time.Second
	// stopTimeout is how long a server gets to take the order to end a statement. A tool has two seconds to return.
	stopTimeout = 1500 * time.Millisecond
	// serverDelay puts the server's own time limit just after ours, whose message is clearer.
	serverDelay = 250 * time.Millisecond

	maxRowBytes    = 16 << 20
	maxErrorBytes  = 128 << 10
	maxMemoryBytes = 512 << 20
	maxProcesses   = 8
)

// An Action is what a [Request] asks for.
type Action string

// The actions.
const (
	// Query runs SQL that the database holds to reading.
	Query Action = "query"
	// Execute runs SQL and commits it.
	Execute Action = "execute"
	// Check has the database parse SQL without running it, and sets [Outcome.Malformed].
	Check Action = "check"
	// Describe lists the tables, or the parts of one.
	Describe Action = "describe"
	// Review finds out what the account may do.
	Review Action = "review"
)

// A Request is one piece of work for a database.
type Request struct {
	Target     Target
	Action     Action
	SQL, Table string
	Timeout    time.Duration
	// Skip rows are left out, and then Take rows are given. A query is stopped after them.
	Skip, Take int
	// Paged means that a later request may ask for further rows, which must then come in the same order.
	Paged bool
}

// A Kind says how a value is to be read.
type Kind int

// The kinds of values.
const (
	Null Kind = iota
	// Literal is a number or a truth value, with all its digits.
	Literal
	// Text is valid UTF-8.
	Text
	Binary
)

// A Value is one cell.
type Value struct {
	Kind Kind   `json:"k,omitempty"`
	Data []byte `json:"d,omitempty"`
}

// Rows takes a result as it arrives. An error of Row ends the statement.
type Rows interface {
	Columns(names []string)
	Row(values []Value) error
}

// An Outcome is what is known once a request has ended.
type Outcome struct {
	// Summary is the database's word on an executed statement, such as "UPDATE 3".
	Summary string
	// Notes are the server's warnings, and what is needed to read the rows.
	Notes   []string
	Account Account
	// Malformed means that the SQL of a [Check] could not run whatever the tables and privileges were.
	Malformed bool
}

// An Account is what a [Review] has found.
type Account struct {
	// Server is the product and its version.
	Server string
	// Unsafe are the powers that no read-only transaction holds back. No [Query] runs with any of them.
	Unsafe []string
	// Risky are those that only a volatile function can use. With any of them, a [Query] may call no such function.
	Risky []string
	// Excess is whatever else it can do beyond reading.
	Excess []string
}

// A PartialError is the failure of a statement that no transaction covered, so what it had done by then stays.
type PartialError struct{ error }

// errEnough ends a query whose wanted rows have all been sent.
var errEnough = errors.New("enough rows")

var (
	errNoQuery     = errors.New("sql_query takes only one statement that reads rows, such as SELECT or EXPLAIN")
	errNoStatement = errors.New("sql holds no statement")
)

func (r Request) errLate() error {
	return fmt.Errorf("it took longer than the limit of %s, and was stopped", text.Duration(r.Timeout))
}

var leadingComments = text.Pattern(`^(?s:\s|(?:--|#)[^\n]*|/\*.*?\*/)*`)

// FromFirstWord returns SQL without the comments at its start.
func FromFirstWord(sql string) string { return leadingComments().ReplaceAllString(sql, "") }

// A message is one line from the second process. The last one has End.
type message struct {
	Columns []string `json:",omitempty"`
	Row     []Value  `json:",omitempty"`
	// Committing is sent before the first step that can leave a lasting change.
	Committing bool    `json:",omitempty"`
	End        *ending `json:",omitempty"`
}

type ending struct {
	Outcome Outcome
	Error   string
	Effect  effect
}

// An effect says what a failed statement has left behind.
type effect int

const (
	// unconfirmed means that the database has not said. Before Committing, that is the same as none.
	unconfirmed effect = iota
	none
	partial
)

// A confirmed error is one whose effect the database has made known.
type confirmed struct {
	error
	effect effect
}

func (c confirmed) Unwrap() error { return c.error }
