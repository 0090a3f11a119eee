package audit

import (
	"fmt"
	"slices"

	"countersign/store"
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
		page, err := store.All(q, (*Entry).fields, selectEntries+`WHERE id > ? ORDER BY id LIMIT ?`, after, pageSize)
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
