package retention

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"countersign/engine/agent"
	"countersign/engine/internal/tools/files"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/words"
)

const (
	// Action is that of the audit row which a sweep leaves if it has deleted anything.
	Action = "retention.swept"
	failed = "retention.failed"
	// firstSweep keeps the start quick, and gives a wrong clock time to be set.
	firstSweep = 10 * time.Minute
	afterFault = time.Hour
	// maxRounds bounds a sweep, in which each round frees what the one before still held.
	maxRounds = 10
)

var bySystem = audit.System("retention")

// A Keeper keeps one home small. The functions return the current value each time.
type Keeper struct {
	DB     *store.DB
	Config func() Config
	Roster func() *agent.Roster
	// Forget, if set, is told of each task and proposal in the transaction that deletes it.
	Forget func(tx *store.Tx, id string) error
	// Tell sends a notice to the operators. Only [Keeper.Run] needs it.
	Tell func(tx *store.Tx, text string) error
}

// Run sweeps soon after the start and then daily, until ctx ends. It holds off after a
// leap of the clock, and tells of the first failure in a row.
func (k Keeper) Run(ctx context.Context) {
	told := false
	for wait := firstSweep; store.Sleep(ctx, wait); {
		err := store.Contain(func() error {
			if hold, err := k.holdsOff(ctx); err != nil || hold {
				return err
			}
			return k.Sweep(ctx)
		})
		if err == nil || ctx.Err() != nil {
			wait, told = day, false
			continue
		}
		slog.Error("old records could not be deleted; this is tried again in an hour", "error", err)
		wait = afterFault
		told = told || k.DB.Write(ctx, func(tx *store.Tx) error {
			cause := words.Line(tx.Scrub(err.Error()), 500)
			return errors.Join(audit.Append(tx, bySystem, failed, "", audit.Detail{"cause": cause}),
				k.Tell(tx, "Old records could not be deleted: "+cause+". This is tried again every hour."))
		}) == nil
	}
}

// Sweep deletes what is due, and gives the space back. It can be cut off at any point.
func (k Keeper) Sweep(ctx context.Context) error {
	s := &sweep{Keeper: k, ages: k.Config(), now: time.Now(), gone: map[string]int{}}
	var err error
	for round, last := 0, -1; err == nil && round < maxRounds && s.total > last; round++ {
		last = s.total
		err = s.round(ctx)
	}
	if ctx.Err() == nil {
		err = errors.Join(err, s.trash())
	}
	if s.total > 0 {
		detail := audit.Detail{}
		for sort, n := range s.gone {
			detail[sort] = n
		}
		err = errors.Join(err, k.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
			return audit.Append(tx, bySystem, Action, "", detail)
		}))
	}
	return errors.Join(err, k.DB.Shrink(ctx))
}

func (s *sweep) trash() (errs error) {
	for _, a := range s.Roster().Agents {
		n, err := files.ExpireTrash(a.Workspace(), a.Trash(), s.now.Add(-s.ages.Trash))
		s.count("trash", n)
		errs = errors.Join(errs, err)
	}
	return errs
}
