package audit

import (
	"countersign/store"
	"countersign/store/checkup"
)

// Checks walks the whole chain.
func Checks(q store.Querier) []checkup.Finding {
	last, err := Verify(q)
	if err != nil {
		return []checkup.Finding{checkup.Failure("audit", "The chain does not hold: "+err.Error()+".",
			"Keep a copy of the database, compare `countersign audit export` with an earlier export, and find out who can write to the home.")}
	}
	return []checkup.Finding{checkup.Good("audit", "The chain holds, up to row %d.", last.ID)}
}
