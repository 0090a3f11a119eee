package audit

import (
	"countersign/store"
	"countersign/store/health"
)

// Checks walks the whole chain.
func Checks(q store.Querier) []health.Result {
	last, err := Verify(q)
	if err != nil {
		return []health.Result{health.Failure("audit", "The chain does not hold: "+err.Error()+".",
			"Keep a copy of the database, compare `countersign audit export` with an earlier export, and find out who can write to the home.")}
	}
	return []health.Result{health.Good("audit", "The chain holds, up to row %d.", last.ID)}
}
