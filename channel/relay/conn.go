package relay

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"countersign/channel"
	"countersign/store"
)

const (
	requestTimeout = 30 * time.Second
	fileTimeout    = 3 * time.Minute
	// shutdownGrace lets a send that is under way finish, as cutting it would leave its
	// outcome unknown.
	shutdownGrace = 5 * time.Second
	firstBackoff  = 500 * time.Millisecond
	maxBackoff    = 15 * time.Second
	// A run that ends sooner than typingDelay costs no request for the indicator.
	typingDelay = 300 * time.Millisecond
	typingEvery = 4 * time.Second
)

// A Conn connects one adapter to the inbox and the outbox.
type Conn struct {
	name    string
	adapter channel.Adapter
	traits  channel.Traits
	db      *store.DB
	outbox  *Outbox
	desk    Handler
	log     *slog.Logger
}

// Conn returns a link for the named channel, whose events go to desk.
func (o *Outbox) Conn(db *store.DB, name string, adapter channel.Adapter, desk Handler) *Conn {
	return &Conn{name: name, adapter: adapter, traits: adapter.Traits(), db: db, outbox: o, desk: desk, log: slog.With("channel", name)}
}

// Run receives and sends until ctx ends, whatever goes wrong. If the adapter says that
// no event will ever come again, it calls ended and goes on sending. A channel has one
// running link at a time.
func (l *Conn) Run(ctx context.Context, ended func()) {
	var workers sync.WaitGroup
	in := newReceiver(l, &workers)
	workers.Go(func() { newSender(l).run(ctx) })
	workers.Go(func() {
		select {
		case <-in.firstProof:
			l.offerMenu(ctx)
			l.probe(ctx)
		case <-ctx.Done():
		}
	})
	in.run(ctx)
	if ctx.Err() == nil {
		ended()
	}
	workers.Wait()
}

// call makes one request of the adapter, which may hang or panic.
func call(ctx context.Context, timeout time.Duration, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return store.CatchPanic(func() error { return request(ctx) })
}

// classify gives any error from an adapter a failure, a cause and a remedy.
func classify(err error) *channel.Error {
	var known *channel.Error
	if errors.As(err, &known) {
		return known
	}
	return &channel.Error{Failure: channel.Cut, Problem: channel.Problem{
		Code:   "adapter-error",
		Cause:  "The connection failed: " + err.Error() + ".",
		Remedy: "It is being retried. If this lasts, check the network and the log.",
	}}
}

// backoff is jittered so that connections that failed together do not retry together.
func backoff(failures int) time.Duration {
	wait := store.Backoff(failures, firstBackoff, maxBackoff)
	return wait - rand.N(wait/4)
}

func (l *Conn) offerMenu(ctx context.Context) {
	menu, ok := l.adapter.(channel.Menu)
	if !ok {
		return
	}
	err := call(ctx, requestTimeout, func(ctx context.Context) error { return menu.SetCommands(ctx, l.desk.Menu()) })
	if err != nil && ctx.Err() == nil {
		l.log.Warn("the command menu was not set; commands work without it", "error", err)
	}
}

// Typing shows that an answer is on its way to the place, until ctx ends or stop is called.
// stop returns once the indicator is off.
func (l *Conn) Typing(ctx context.Context, at channel.Place) (stop func()) {
	typist, ok := l.adapter.(channel.Typist)
	if !ok {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	start := time.AfterFunc(typingDelay, func() {
		defer close(done)
		if ctx.Err() == nil {
			l.keepTyping(ctx, typist, at)
		}
	})
	return sync.OnceFunc(func() {
		if cancel(); !start.Stop() {
			<-done
		}
	})
}

func (l *Conn) keepTyping(ctx context.Context, typist channel.Typist, at channel.Place) {
	show := func(ctx context.Context, on bool) {
		err := call(ctx, typingEvery, func(ctx context.Context) error {
			known, err := loadFaults(l.db)
			if err != nil || known.affect(Address{Channel: l.name, Place: at}) {
				return err
			}
			if allowed, err := mayReceive(l.db, Address{Channel: l.name, Place: at}); err != nil || !allowed {
				return err
			}
			place, err := l.whereNow(at)
			if err != nil {
				return err
			}
			return typist.Typing(ctx, place, on)
		})
		if err != nil {
			l.log.Debug("the typing indicator was not shown", "error", err)
		}
	}
	for more := true; more; more = store.Sleep(ctx, typingEvery) {
		show(ctx, true)
	}
	show(context.WithoutCancel(ctx), false)
}

// Download passes the content of a file that a person sent to save.
func (l *Conn) Download(ctx context.Context, a channel.Attachment, save func(io.Reader) error) error {
	downloader, ok := l.adapter.(channel.Downloader)
	if !ok {
		return errors.New("this channel cannot fetch files")
	}
	return call(ctx, fileTimeout, func(ctx context.Context) error {
		content, err := downloader.Download(ctx, a)
		if err != nil {
			return err
		}
		defer content.Close()
		return save(content)
	})
}
