package liveness

import (
	"context"
	"sync"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
)

// tick is how often the clock is looked at and the marker touched while nothing happens.
const tick = 10 * time.Second

// A Watchdog watches over one running service.
type Watchdog struct {
	DB         *store.DB
	Outbox     *relay.Outbox
	Supervisor Supervisor
	// Marker is the path of a file that is there from a start until a clean stop.
	Marker string
	// Mend is called in the transaction that records a jump of the clock.
	Mend func(*store.Tx, time.Duration) error
	// These return the settings in force.
	Zone      func() *time.Location
	Heartbeat func() Config

	clock clock
}

// Begin reports an unclean stop, and must be called before any work is taken up.
// leftovers names that work.
func (p *Watchdog) Begin(ctx context.Context, leftovers func(store.Querier) (resumed, unknown []string, err error)) error {
	if err := p.recordCrash(ctx, leftovers); err != nil {
		return err
	}
	p.clock.start()
	// So that no worker judges a lease by a clock whose jump has not been seen to.
	p.DB.BeforeSteps(p.followClock)
	return nil
}

// Run works until ctx ends.
func (p *Watchdog) Run(ctx context.Context) {
	var workers sync.WaitGroup
	workers.Go(func() { p.DB.Work(ctx, "heartbeat", (&heartbeat{Watchdog: p}).step) })
	workers.Go(func() { p.tellOfCrashesLater(ctx) })
	workers.Go(func() { p.Supervisor.attend(ctx, p.examine) })
	for store.Sleep(ctx, tick) {
		p.followClock(ctx)
		p.touch()
	}
	workers.Wait()
}

func (p *Watchdog) examine(ctx context.Context) *Fault { return Examine(ctx, p.DB, p.Outbox) }

func (p *Watchdog) notify(tx *store.Tx, text string) error {
	return p.Outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Plain(tx.Scrub(text))})
}

func record(tx *store.Tx, action, subject string, detail audit.Detail) error {
	return audit.Append(tx, audit.System("service"), action, subject, detail)
}

// latest returns the subject's newest audit entry, or a zero one.
func latest(q store.Querier, subject string) (audit.Entry, error) {
	entries, err := audit.Latest(q, subject, 1)
	if len(entries) == 0 {
		return audit.Entry{}, err
	}
	return entries[0], err
}
