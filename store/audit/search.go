package audit

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"sort"
	"time"

	"countersign/store"
)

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
