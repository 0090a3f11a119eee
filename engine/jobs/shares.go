package jobs

import (
	"cmp"
	"slices"
	"time"

	"countersign/engine/budget"
)

// A shareKey is an agent on one day and, for their decisions, a person.
type shareKey struct {
	day           budget.Day
	agent, person string
}

type share struct {
	nano                                int64
	unpriced, cards, approved, rejected int
}

// shares splits a job's cost, cards and decisions. A run counts on the day on which it started.
func (p *parts) shares(zone *time.Location) map[shareKey]*share {
	all := map[shareKey]*share{}
	at := func(t time.Time, agent, person string) *share {
		key := shareKey{budget.DayOf(t, zone), agent, person}
		if all[key] == nil {
			all[key] = &share{}
		}
		return all[key]
	}
	for _, r := range p.runs {
		s := at(r.StartedAt, r.Agent, "")
		if s.nano += r.CostNano; !r.CostKnown {
			s.unpriced++
		}
	}
	for i := range p.proposals {
		each := &p.proposals[i]
		if slices.Contains(p.joined, each.ID) { // it counts once, in its own job
			continue
		}
		if hadCard(each) {
			at(each.CreatedAt, agentOf(each), "").cards++
		}
		for _, v := range each.Votes {
			if s := at(cmp.Or(each.DecidedAt, each.CreatedAt), agentOf(each), cmp.Or(v.Person, Operator)); v.Approves {
				s.approved++
			} else {
				s.rejected++
			}
		}
	}
	return all
}
