package journal

import "countersign/store"

// Arrivals says what has come for a conversation while its run was working. Outcomes and tasks do
// not count, as each starts a run of its own.
type Arrivals struct {
	// Any means that there is something to read before the next step.
	Any bool
	// Steer means that a person has written, so planned calls wait. Supersede means that an answer waits too.
	Steer, Supersede bool
}

// ArrivalsIn returns what waits for the conversation's run.
func ArrivalsIn(q store.Querier, conversation int64) (Arrivals, error) {
	return store.One(q, func(a *Arrivals) []any { return []any{&a.Any, &a.Steer, &a.Supersede} },
		`SELECT count(*) > 0, total(NOT passive OR supersedes) > 0, total(supersedes) > 0 FROM inputs
		WHERE conversation = ? AND run = 0 AND (passive OR `+isMessage+`)`, conversation)
}

// TakeArrivals gives a run that is under way what [ArrivalsIn] counts, and puts the lead before each person's message.
func TakeArrivals(tx *store.Tx, r Run, lead string) ([]Input, error) {
	return take(tx, `UPDATE inputs SET run = ?, text = iif(passive, '', ?) || text
		WHERE conversation = ? AND run = 0 AND (passive OR `+isMessage+`)`, r.Number, lead, r.Conversation)
}
