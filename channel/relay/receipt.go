package relay

import (
	"context"
	"sync"
	"time"

	"countersign/channel"
	"countersign/store"
)

// Receipts are courtesies. None is stored or repeated, and none waits for the outbox or holds it up.
const (
	// maxAcks is how many receipts and answers to presses can be under way on a channel. Further ones are left out.
	maxAcks    = 32
	ackTimeout = 5 * time.Second
	// What is over sooner than typingDelay costs no request for a receipt.
	typingDelay = 300 * time.Millisecond
	typingEvery = 4 * time.Second
)

// openPlace returns the address's place as the service knows it, unless its chat has a fault or may not be written to.
func (c *Conn) openPlace(to Address) (place channel.Place, open bool, err error) {
	known, err := loadFaults(c.db)
	if err != nil || known.affect(to) {
		return place, false, err
	}
	if allowed, err := mayReceive(c.db, to); err != nil || !allowed {
		return place, false, err
	}
	place, err = c.currentPlace(to.Place)
	return place, err == nil, err
}

// courtesy makes a request, unless too many are under way.
func (r *receiver) courtesy(ctx context.Context, what string, request func(context.Context) error) {
	select {
	case r.acks <- struct{}{}:
	default:
		return
	}
	defer func() { <-r.acks }()
	if err := call(ctx, ackTimeout, request); err != nil {
		r.log.Debug(what+" was not shown", "error", err)
	}
}

func (r *receiver) acknowledge(ctx context.Context, press channel.Event, note string) {
	if acknowledger, ok := r.adapter.(channel.Acknowledger); ok {
		r.workers.Go(func() {
			r.courtesy(ctx, "the answer to a press", func(ctx context.Context) error {
				return acknowledger.Acknowledge(ctx, press, r.db.Secrets.Scrub(note))
			})
		})
	}
}

// showReceipt reacts to a message that no run has taken up by then. One that a run has gets [Conn.Typing].
func (r *receiver) showReceipt(ctx context.Context, e channel.Event, waits func(store.Querier) (bool, error)) {
	time.AfterFunc(typingDelay, func() {
		if ctx.Err() != nil {
			return
		}
		r.courtesy(ctx, "a receipt", func(ctx context.Context) error {
			if still, err := waits(r.db); err != nil || !still {
				return err
			}
			place, open, err := r.openPlace(Address{Channel: r.name, Place: e.Place})
			if err != nil || !open {
				return err
			}
			if reactor, ok := r.adapter.(channel.Reactor); ok && reactor.React(ctx, e.Ref) == nil {
				return nil
			}
			typist, ok := r.adapter.(channel.Typist) // a room can have reactions turned off
			if !ok {
				return nil
			}
			return typist.Typing(ctx, place, true)
		})
	})
}

// Typing shows that an answer is on its way to the place, until ctx ends or stop is called.
// stop returns once the indicator is off.
func (c *Conn) Typing(ctx context.Context, at channel.Place) (stop func()) {
	typist, ok := c.adapter.(channel.Typist)
	if !ok {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	start := time.AfterFunc(typingDelay, func() {
		defer close(done)
		if ctx.Err() == nil {
			c.keepTyping(ctx, typist, at)
		}
	})
	return sync.OnceFunc(func() {
		cancel()
		if !start.Stop() {
			<-done
		}
	})
}

func (c *Conn) keepTyping(ctx context.Context, typist channel.Typist, at channel.Place) {
	show := func(ctx context.Context, on bool) {
		err := call(ctx, typingEvery, func(ctx context.Context) error {
			place, open, err := c.openPlace(Address{Channel: c.name, Place: at})
			if err != nil || !open {
				return err
			}
			return typist.Typing(ctx, place, on)
		})
		if err != nil {
			c.log.Debug("the typing indicator was not shown", "error", err)
		}
	}
	for more := true; more; more = store.Sleep(ctx, typingEvery) {
		show(ctx, true)
	}
	show(context.WithoutCancel(ctx), false)
}
