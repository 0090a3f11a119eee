package audit

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/store"
	"countersign/store/health"
)

const pageSize = 1000

// Latest returns the newest rows, at most limit, oldest first. A subject that is not
// empty picks the rows about it.
func Latest(q store.Querier, subject string, limit int) ([]Entry, error) {
	query, args := selectEntries+`ORDER BY id DESC LIMIT ?`, []any{limit}
	if subject != "" {
		query, args = selectEntries+`WHERE subject = ? ORDER BY id DESC LIMIT ?`, []any{subject, limit}
	}
	entries, err := store.All(q, (*Entry).fields, query, args...)
	slices.Reverse(entries)
	return entries, err
}

// Each calls visit for every row, oldest first, in constant memory.
func Each(q store.Querier, visit func(Entry) error) error {
	for after := int64(-1 << 63); ; {
		page, err := After(q, after, pageSize)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, e := range page {
			if err := visit(e); err != nil {
				return err
			}
			after = e.ID
		}
	}
}

// Verify checks the whole chain and returns its last row. An error names the first row
// that was changed or is missing. Someone who can write the file can also compute a
// whole new chain: only a hash kept elsewhere exposes that.
func Verify(q store.Querier) (Entry, error) {
	// Read first, as a running service appends while the chain is being walked.
	highest, err := highestID(q)
	if err != nil {
		return Entry{}, err
	}
	var last Entry
	err = Each(q, func(e Entry) error {
		switch {
		case e.ID != last.ID+1:
			return fmt.Errorf("audit row %d is missing", last.ID+1)
		case e.Hash != e.digest():
			return fmt.Errorf("audit row %d was changed after it was written", e.ID)
		case e.Prev != last.Hash:
			return fmt.Errorf("audit row %d does not follow from row %d: one of them was replaced", e.ID, last.ID)
		}
		last = e
		return nil
	})
	if err == nil && last.ID < highest {
		err = fmt.Errorf("audit row %d is missing: the log ends early, and once had %d rows", last.ID+1, highest)
	}
	return last, err
}

// After returns up to limit rows that follow the one with that id, oldest first.
func After(q store.Querier, id int64, limit int) ([]Entry, error) {
	return store.All(q, (*Entry).fields, selectEntries+`WHERE id > ? ORDER BY id LIMIT ?`, id, limit)
}

// CountAfter returns how many rows with the action follow the one with that id.
func CountAfter(q store.Querier, id int64, action string) (int, error) {
	return store.Value[int](q, `SELECT count(*) FROM audit WHERE action = ? AND id > ?`, action, id)
}

// Head names the row so that [VerifyHead] can look for it.
func (e Entry) Head() string { return fmt.Sprintf("%d:%s", e.ID, e.Hash) }

// VerifyHead checks that the log still has a row that was once its last, given as ID:HASH
// or as the hash alone. With [Verify], that exposes a log that was rewritten or shortened.
func VerifyHead(q store.Querier, head string) error {
	id, hash, hasID := strings.Cut(strings.ToLower(strings.TrimSpace(head)), ":")
	if !hasID {
		id, hash = "", id
	}
	if _, err := hex.DecodeString(hash); err != nil || len(hash) != 2*sha256.Size {
		return errors.New("a head is a row's number, a colon and its hash of 64 hex digits, as the digest gives it")
	}
	has, err := store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM audit WHERE hash = ?1 AND ?2 IN ('', CAST(id AS TEXT)))`, hash, id)
	if err == nil && !has {
		err = errors.New("the audit has no such row: it has been rewritten or shortened since that was its head")
	}
	return err
}

// Checks walks the whole chain.
func Checks(q store.Querier) []health.Result {
	last, err := Verify(q)
	if err != nil {
		return []health.Result{health.Failure("audit", "The chain does not hold: "+err.Error()+".",
			"Keep a copy of the database, compare `countersign audit export` with an earlier export, and find out who can write to the home.")}
	}
	return []health.Result{health.Good("audit", "The chain holds, up to row %d.", last.ID)}
}
