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

// hasArrived matches the inputs for the run that works in the conversation ?1 for the task ?2.
const hasArrived = `conversation = ?1 AND run = 0 AND (passive AND task IN ('', ?2) OR ` + isMessage + `)`

// ArrivalsFor returns what waits for a run.
func ArrivalsFor(q store.Querier, r Run) (Arrivals, error) {
	return store.One(q, func(a *Arrivals) []any { return []any{&a.Any, &a.Steer, &a.Supersede} },
		`SELECT count(*) > 0, total(NOT passive OR supersedes) > 0, total(supersedes) > 0 FROM inputs WHERE `+hasArrived, r.Conversation, r.Task)
}

// TakeArrivals gives a run that is under way what [ArrivalsFor] counts, and puts the lead before each person's message.
func TakeArrivals(tx *store.Tx, r Run, lead string) ([]Input, error) {
	return take(tx, `UPDATE inputs SET run = ?3, text = iif(passive, '', ?4) || text WHERE `+hasArrived, r.Conversation, r.Task, r.Number, lead)
}
