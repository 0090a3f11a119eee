package relay

import (
	"time"

	"countersign/store"
)

// A Fate says whether what an agent wrote has reached its readers. A later one counts for more.
type Fate int

// The fates.
const (
	// Unsent means that nothing was posted, or that a person has given up on it.
	Unsent Fate = iota
	// Failed means that it did not arrive. A person can still retry it.
	Failed
	// Underway means that it waits, or that nobody knows yet whether it has arrived.
	Underway
	Arrived
)

// FateOf returns the fate of the [Outgoing.Authored] messages about a subject that were queued at a time or later.
// A message for several readers has arrived once one has it. Of several messages, the worst fate counts.
func FateOf(q store.Querier, subject string, since time.Time) (Fate, error) {
	// People are told to dismiss an unknown delivery if it has arrived, and to retry it if not.
	return store.Value[Fate](q, `SELECT coalesce(min(fate), ?3) FROM (SELECT max(CASE
			WHEN state = 'delivered' OR state = 'dismissed' AND in_doubt THEN ?6
			WHEN state = 'dismissed' THEN ?3 WHEN state = 'failed' THEN ?4 ELSE ?5 END) AS fate
		FROM outbox WHERE subject = ?1 AND subject != '' AND created_at >= ?2 AND state != 'dropped'
			AND iif(json_valid(body), body ->> 'authored', 0) GROUP BY created_at)`, subject, since, Unsent, Failed, Underway, Arrived)
}
