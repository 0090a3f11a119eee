package memory

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"countersign/store"
)

// recallDepth is how far a recall looks past marked entries.
const recallDepth = 50

// A View says which entries a reader may see.
type View struct {
	// Agent is empty for those of all agents.
	Agent string
	// Person sees their own entries beside the shared ones.
	Person string
	// Operator sees everyone's.
	Operator bool
}

// inView is the condition for the arguments 1 to 3, which are a view's.
const inView = `?1 IN ('', m.agent) AND (m.person IN ('', ?2) OR ?3)`

func matching(q store.Querier, v View, terms []term, limit int) ([]Entry, error) {
	if len(terms) == 0 {
		return nil, nil
	}
	var phrases []string
	for _, t := range terms {
		phrases = append(phrases, t.phrase())
	}
	return read(q, `memories_text(?4) JOIN memories m ON m.number = memories_text.rowid WHERE `+inView+`
		ORDER BY bm25(memories_text, 3, 1), m.number DESC LIMIT ?5`, v.Agent, v.Person, v.Operator, strings.Join(phrases, " OR "), limit)
}

// Search returns the entries that share a word with any text, the best first. For a text
// without words it returns the newest.
func Search(q store.Querier, v View, text string, limit int) ([]Entry, error) {
	found := queryTerms(text)
	if len(found) == 0 {
		return newest(q, v, 0, limit)
	}
	return matching(q, v, found, limit)
}

// newest returns the entries that were changed last. Unless before is 0, it
// picks those with a lower Number.
func newest(q store.Querier, v View, before int64, limit int) ([]Entry, error) {
	return read(q, `memories m WHERE `+inView+` AND number < ?4 ORDER BY number DESC LIMIT ?5`,
		v.Agent, v.Person, v.Operator, cmp.Or(before, math.MaxInt64), limit)
}

// Recall returns the entries that bear on a text and can be shown unasked, as they are not marked.
func Recall(ctx context.Context, db *store.DB, v View, text string, limit int) ([]Entry, error) {
	// Most agents have no memories, and a search of the index costs more than this.
	if has, err := store.Value[bool](db, `SELECT EXISTS (SELECT 1 FROM memories WHERE agent = ?)`, v.Agent); err != nil || !has {
		return nil, err
	}
	found := terms(text, false)
	if first, err := matching(db, v, found, 1); err != nil || len(first) == 0 {
		return nil, err
	}
	var entries []Entry
	// In a transaction, so that no entry is parted from its mark by being forgotten meanwhile.
	err := db.WriteRetry(ctx, func(tx *store.Tx) (err error) {
		entries, err = matching(tx, v, found, recallDepth)
		return err
	})
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.Source != "" })
	return entries[:min(len(entries), limit)], err
}
