package results

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"countersign/engine/module"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/text"
)

const (
	check = "results"
	// A claim is overdue once it has waited this long for its price, or for a person.
	priceOverdue  = 12 * time.Hour
	answerOverdue = 7 * 24 * time.Hour
)

// Checks implements [module.Checker]. It says nothing unless a claim is open.
func (Module) Checks(_ context.Context, e module.Exam) []health.Result {
	if e.DB == nil {
		return nil
	}
	open, err := store.All(e.DB, (*Claim).fields, selectClaims+`INDEXED BY claims_open WHERE outcome = '' ORDER BY due_at`)
	if err != nil {
		return []health.Result{health.Unreadable(check, err)}
	}
	overdue := slices.DeleteFunc(slices.Clone(open), func(c Claim) bool {
		late := time.Since(c.DueAt)
		return late < answerOverdue && (c.Question != "" || c.Trouble == "" || late < priceOverdue)
	})
	switch {
	case len(open) == 0:
		return nil
	case len(overdue) == 0:
		return []health.Result{health.Good(check, "%s open, and none overdue.", text.Count(len(open), "claim"))}
	}
	c := overdue[0]
	why, remedy := "has not been looked at", "Start the service, or see its log."
	switch {
	case c.Question != "":
		why, remedy = "waits for an answer to "+c.Question, "Answer that question."
	case c.Trouble != "":
		why, remedy = "has no price: "+c.Trouble, "See to [market_data]."
	}
	detail := fmt.Sprintf("%s overdue. The oldest, %s, %s.", text.Count(len(overdue), "claim"), c.ID, strings.TrimSuffix(why, "."))
	return []health.Result{health.Warning(check, detail, remedy+" Or run `countersign results claims resolve "+c.ID+" true`, with false or void if that is right.")}
}
