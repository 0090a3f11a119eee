package rocketchat

import (
	"context"
	"sync"
	"time"

	"countersign/channel"
)

const (
	// maxQueued messages wait while a catch-up or the inbox is busy. Past that the
	// connection is given up, and the next catch-up fetches them.
	maxQueued    = 4096
	checkTimeout = 3 * time.Second
)

func (a *adapter) Run(ctx context.Context, in channel.Inbox) error {
	err := a.connect(ctx, in)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// A server that revokes a token may just hang up.
	if is(err, socketClosed) {
		if refusal := a.checkToken(ctx); refusal != nil {
			return refusal
		}
	}
	return err
}

func (a *adapter) connect(ctx context.Context, in channel.Inbox) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	feed, err := openFeed(ctx, a, in)
	if err != nil {
		return err
	}
	sock, err := dial(ctx, a.api, a.timing.silent)
	if err != nil {
		return err
	}
	defer sock.close()
	// Subscribing comes before catching up, so that no message falls between the two.
	if err := sock.subscribe(); err != nil {
		return err
	}
	a.socket.Store(sock)
	defer a.socket.Store(nil)

	live, pongs := make(chan liveMessage, maxQueued), make(chan struct{}, 1)
	beside := func(work func() error) { workers.Go(func() { stop(channel.Contain(work)) }) }
	beside(func() error { return listen(sock, live, pongs) })
	beside(func() error {
		return every(ctx, a.timing.ping, func() error { return sock.write(map[string]string{"msg": "ping"}) })
	})
	// A socket whose token is revoked may stay open and answer pings, yet carry nothing.
	beside(func() error { return every(ctx, a.timing.ping, func() error { return a.checkToken(ctx) }) })

	stop(feed.follow(ctx, live, pongs))
	return context.Cause(ctx)
}

func listen(sock *socket, live chan<- liveMessage, pongs chan<- struct{}) error {
	for {
		f, err := sock.read(time.Now().Add(sock.silent))
		switch {
		case err != nil:
			return err
		case f.kind == "nosub":
			return sock.api.fail(socketClosed, "the server ended the subscription to messages")
		case f.kind == "pong":
			select {
			case pongs <- struct{}{}:
			default:
			}
		case f.live != nil && (f.live.member == nil || *f.live.member):
			select {
			case live <- *f.live:
			default:
				return sock.api.fail(socketClosed, "messages came faster than they could be stored")
			}
		}
	}
}

// checkToken fails only if the token is certainly refused.
func (a *adapter) checkToken(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if _, err := a.rooms.identify(ctx); is(err, tokenRefused) {
		return err
	}
	return nil
}

func every(ctx context.Context, period time.Duration, do func() error) error {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
			if err := do(); err != nil {
				return err
			}
		}
	}
}
