package liveness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"countersign/channel/relay"
	"countersign/store"
)

const (
	databasePatience = 5 * time.Second
	stuckAfter       = 5 * time.Minute
	failingAfter     = time.Minute
)

// slowWorkers have steps whose length depends on a model or on the size of the home.
var slowWorkers = []store.Topic{"lineup", "backups"}

// A Fault is why the service does not count as working.
type Fault struct {
	// Summary names no cause, and may be shown to anyone.
	Summary string
	detail  string
	// hung means that a restart may help. It does not with a full disk or a messenger's outage.
	hung bool
}

func (f *Fault) String() string { return f.Summary + f.detail }

// Examine returns nil while the database takes a transaction, the workers get on, and an
// approver can be reached. A home without channels has only the admin page to reach them.
func Examine(ctx context.Context, db *store.DB, outbox *relay.Outbox) *Fault {
	stuck, failing := db.Stalled(stuckAfter, failingAfter)
	if stuck = slices.DeleteFunc(stuck, func(t store.Topic) bool { return slices.Contains(slowWorkers, t) }); len(stuck) > 0 {
		return &Fault{"a worker is stuck", fmt.Sprint(": ", stuck), true}
	}
	ctx, cancel := context.WithTimeout(ctx, databasePatience)
	defer cancel()
	var reached bool
	// It changes nothing, and so costs no write to the disk.
	err := db.Write(ctx, func(tx *store.Tx) (err error) {
		reached, err = outbox.ReachesApprover(tx)
		return err
	})
	switch {
	case err != nil:
		return &Fault{"the database does not answer", ": " + err.Error(), errors.Is(err, context.DeadlineExceeded)}
	case len(failing) > 0:
		return &Fault{"a worker keeps failing", fmt.Sprint(": ", failing), false}
	case !reached && len(outbox.Channels()) > 0:
		return &Fault{Summary: "no approver can be reached"}
	}
	return nil
}
