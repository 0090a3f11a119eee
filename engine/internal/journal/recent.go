package journal

import (
	"slices"

	"countersign/store"
)

// mostRecent limits the messages that [Recent] looks at.
const mostRecent = 2000

// Recent returns a conversation's newest stored messages, oldest first, that fit in that many
// bytes. Those that a summary has replaced count too. It reports whether older ones are left out.
func Recent(q store.Querier, conversation int64, bytes int) (entries []Entry, more bool, err error) {
	type row struct {
		id   int64
		size int
	}
	rows, err := store.All(q, func(r *row) []any { return []any{&r.id, &r.size} },
		`SELECT id, octet_length(body) FROM messages WHERE conversation = ? ORDER BY run DESC, id DESC LIMIT ?`, conversation, mostRecent+1)
	if err != nil {
		return nil, false, err
	}
	var ids []int64
	for _, r := range rows[:min(len(rows), mostRecent)] {
		// One that is too large must not hide those before it.
		if r.size <= bytes {
			ids, bytes = append(ids, r.id), bytes-r.size
		}
	}
	slices.Reverse(ids)
	entries, err = store.All(q, func(e *Entry) []any { return []any{&e.Run, store.JSON(e)} },
		`SELECT run, body FROM json_each(?) AS wanted CROSS JOIN messages ON messages.id = wanted.value ORDER BY wanted.key`, store.JSON(ids))
	return entries, len(ids) < len(rows), err
}
