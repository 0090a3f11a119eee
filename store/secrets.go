package store

import "countersign/store/scrub"

// Secrets returns the database's scrubber, for callers that need more than [Tx.Scrub].
func (tx *Tx) Secrets() *scrub.Scrubber { return tx.db.Secrets }
