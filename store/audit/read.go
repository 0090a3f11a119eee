package audit

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
	"time"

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

// maxScanned is how many rows one search with several filters looks at, which keeps it
// quick in a log of any size.
const maxScanned = 5000

// A Filter picks rows. Empty fields pick all.
type Filter struct {
	// These match exactly.
	Actor, Action, Subject string
	// Before picks rows with a lower id, and Until rows that are older.
	Before int64
	Until  time.Time
}

// Search returns up to limit rows, newest first, and the Before that goes on from there,
// or 0 at the end. A page can be short, even empty, before the end.
func Search(q store.Querier, f Filter, limit int) (rows []Entry, next int64, err error) {
	if limit < 1 {
		return nil, 0, errors.New("search the audit: the limit must be at least 1")
	}
	before := cmp.Or(f.Before, math.MaxInt64)
	if !f.Until.IsZero() {
		first, err := firstIDSince(q, f.Until)
		if err != nil {
			return nil, 0, err
		}
		before = min(before, first)
	}
	// One filter uses its index, and the others are applied to what that finds.
	by, value := `'' = ?1`, ""
	switch {
	case f.Subject != "":
		by, value = `subject = ?1`, f.Subject
	case f.Action != "":
		by, value = `action = ?1`, f.Action
	case f.Actor != "":
		by, value = `actor = ?1`, f.Actor
	}
	var floor int64
	if len(slices.DeleteFunc([]string{f.Subject, f.Action, f.Actor}, func(s string) bool { return s == "" })) > 1 {
		floor, _, err = store.Maybe(q, store.Column[int64], `SELECT id FROM audit WHERE `+by+` AND id < ?2 ORDER BY id DESC LIMIT 1 OFFSET ?3`, value, before, maxScanned)
		if err != nil {
			return nil, 0, err
		}
	}
	rows, err = store.All(q, (*Entry).fields, selectEntries+`WHERE `+by+` AND id < ?2 AND id >= ?3 AND ?4 IN ('', actor) AND ?5 IN ('', action)
		ORDER BY id DESC LIMIT ?6`, value, before, floor, f.Actor, f.Action, limit+1)
	if len(rows) > limit {
		return rows[:limit], rows[limit-1].ID, err
	}
	return rows, floor, err
}

// About is [Search] for the rows about any of the subjects. Unless before is 0, it picks those with a lower id.
func About(q store.Querier, subjects []string, before int64, limit int) (rows []Entry, next int64, err error) {
	rows, err = store.All(q, (*Entry).fields, selectEntries+`WHERE id IN (SELECT id FROM audit INDEXED BY audit_by_subject
		WHERE subject IN (SELECT value FROM json_each(?)) AND id < ? ORDER BY id DESC LIMIT ?) ORDER BY id DESC`,
		store.JSON(subjects), cmp.Or(before, math.MaxInt64), limit+1)
	if len(rows) > limit {
		return rows[:limit], rows[limit-1].ID, err
	}
	return rows, 0, err
}

// firstIDSince finds the first id at or after a time by binary search, as ids follow the clock.
func firstIDSince(q store.Querier, t time.Time) (int64, error) {
	highest, err := highestID(q)
	first := sort.Search(int(highest), func(i int) bool {
		at, _, readErr := store.Maybe(q, store.Column[time.Time], `SELECT at FROM audit WHERE id = ?`, i+1)
		err = cmp.Or(err, readErr)
		return !at.Before(t)
	})
	return int64(first) + 1, err
}

// Kinds returns the actors and the actions that the audit has, sorted, and up to 500 of each.
func Kinds(q store.Querier) (actors, actions []string, err error) {
	distinct := func(column string) ([]string, error) {
		return store.Values[string](q, `WITH RECURSIVE next (value) AS (SELECT '' UNION ALL
			SELECT (SELECT min(`+column+`) FROM audit WHERE `+column+` > next.value) FROM next WHERE value IS NOT NULL)
			SELECT value FROM next WHERE value != '' LIMIT 500`)
	}
	if actors, err = distinct("actor"); err != nil {
		return nil, nil, err
	}
	actions, err = distinct("action")
	return actors, actions, err
}
