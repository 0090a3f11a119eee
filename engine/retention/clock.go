package retention

import (
	"context"
	"errors"
	"time"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/words"
)

const (
	// A leap is a gap between two rows of the audit. A long stop and a clock that was set
	// ahead look alike there, and holding off after the first does no harm.
	leastLeap = 14 * day
	holdFor   = 7 * day

	heldOff = "retention.held"
	checked = "retention.checked"
)

// holdsOff reports whether a leap has ended within holdFor, and tells of each leap once.
func (k Keeper) holdsOff(ctx context.Context) (hold bool, err error) {
	err = k.DB.Write(ctx, func(tx *store.Tx) error {
		// Being longer than holdFor, such a leap begins at the last row before that time.
		before, _, err := audit.Search(tx, audit.Filter{Until: tx.Now.Add(-holdFor)}, 1)
		if err != nil || len(before) == 0 {
			return err
		}
		after, err := audit.After(tx, before[0].ID, 1)
		if err != nil {
			return err
		}
		end := tx.Now
		if len(after) > 0 {
			end = after[0].At
		}
		// An end in the future is from a clock that has been put right.
		if hold = end.Sub(before[0].At) >= leastLeap && !end.After(tx.Now); hold {
			return k.tellOfLeap(tx, before[0], end)
		}
		if len(after) > 0 {
			return nil
		}
		// This keeps an idle service from looking like a leap.
		return audit.Append(tx, bySystem, checked, "", nil)
	})
	return hold, err
}

func (k Keeper) tellOfLeap(tx *store.Tx, from audit.Entry, end time.Time) error {
	if told, err := audit.CountAfter(tx, from.ID, heldOff); err != nil || told > 0 {
		return err
	}
	zone, until := k.Roster().Zone, end.Add(holdFor)
	return errors.Join(audit.Append(tx, bySystem, heldOff, "", audit.Detail{"until": until.UTC()}),
		k.Tell(tx, "Nothing was recorded for "+words.Duration(end.Sub(from.At))+", and the clock now says "+words.Time(tx.Now, zone)+
			". If that is wrong, set it before "+words.Time(until, zone)+": old records are kept until then, and afterwards deleted by this clock."))
}
