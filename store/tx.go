package store

import (
	"database/sql"
	"errors"
	"slices"
	"time"

	"countersign/store/scrub"
)

// A Tx is a write transaction. As a [Querier] it sees its own changes.
type Tx struct {
	// Now is when the transaction began, so that all its rows agree on the time.
	Now time.Time

	db     *DB
	after  []func()
	topics []Topic
	// fault ends the transaction. SQLite may have rolled it back, and each further statement would then commit alone.
	fault error
}

// Try runs change, and undoes what it did if it fails; failure is then its error, and
// the transaction can go on. Where the database itself failed, broken is set as well,
// and the transaction must be given up.
func (tx *Tx) Try(change func() error) (failure, broken error) {
	if err := tx.Exec(`SAVEPOINT try`); err != nil {
		return nil, err
	}
	queued := len(tx.after)
	if failure = CatchPanic(change); failure != nil {
		tx.after = tx.after[:queued]
		if err := tx.Exec(`ROLLBACK TO try`); err != nil || transient(failure) {
			return failure, errors.Join(failure, err)
		}
	}
	return failure, tx.Exec(`RELEASE try`)
}

// Exec runs a statement.
func (tx *Tx) Exec(query string, args ...any) error {
	_, err := tx.Changed(query, args...)
	return err
}

// Changed runs a statement and reports whether it changed any row, which makes its
// WHERE clause a compare-and-set.
func (tx *Tx) Changed(query string, args ...any) (bool, error) {
	stmt, err := tx.statement(query)
	if err != nil {
		return false, tx.failed(err)
	}
	result, err := stmt.Exec(bind(args)...)
	if err != nil {
		return false, tx.failed(err)
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

// AfterCommit runs f once the transaction has committed, and never if it does not.
func (tx *Tx) AfterCommit(f func()) { tx.after = append(tx.after, f) }

// Wake has the topic's workers take a step that sees the transaction's changes.
func (tx *Tx) Wake(topic Topic) {
	if !slices.Contains(tx.topics, topic) {
		tx.topics = append(tx.topics, topic)
	}
}

// Scrub masks the credentials in s.
func (tx *Tx) Scrub(s string) string { return tx.db.Secrets.Scrub(s) }

func (tx *Tx) statement(query string) (*sql.Stmt, error) {
	if tx.fault != nil {
		return nil, tx.fault
	}
	return tx.db.writes.get(query)
}

func (tx *Tx) failed(err error) error {
	if err = tx.db.failed(err); err != nil && tx.fault == nil && transient(err) {
		tx.fault = err
	}
	return err
}

// Secrets returns the database's scrubber, for callers that need more than [Tx.Scrub].
func (tx *Tx) Secrets() *scrub.Scrubber { return tx.db.Secrets }

// ScrubValues masks the credentials in the string values of JSON that will be decoded again.
func (tx *Tx) ScrubValues(document string) string { return tx.db.Secrets.ScrubValues(document) }
