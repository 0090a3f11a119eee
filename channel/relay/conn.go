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
	"countersign/store/audit"
)

const (
	requestTimeout = 30 * time.Second
	threadTimeout  = 10 * time.Second
	fileTimeout    = 3 * time.Minute
	// shutdownGrace lets a send that is under way finish, as cutting it would leave its
	// outcome unknown.
	shutdownGrace = 5 * time.Second
	firstBackoff  = 500 * time.Millisecond
	maxBackoff    = 15 * time.Second
)

// A Conn connects one adapter to the inbox and the outbox.
type Conn struct {
	name    string
	adapter channel.Adapter
	traits  channel.Traits
	db      *store.DB
	outbox  *Outbox
	handler Handler
	log     *slog.Logger
}

// Conn returns a connection for the named channel, whose events go to handler.
func (o *Outbox) Conn(db *store.DB, name string, adapter channel.Adapter, handler Handler) *Conn {
	return &Conn{name: name, adapter: adapter, traits: adapter.Traits(), db: db, outbox: o, handler: handler, log: slog.With("channel", name)}
}

// Run receives and sends until ctx ends, whatever goes wrong. If the adapter says that
// no event will ever come again, it calls ended and goes on sending. A channel has one
// running Conn at a time.
func (c *Conn) Run(ctx context.Context, ended func()) {
	var workers sync.WaitGroup
	in := newReceiver(c, &workers)
	out := newSender(c)
	workers.Go(func() { out.run(ctx) })
	workers.Go(func() { statusWriter{out}.run(ctx) })
	workers.Go(func() {
		select {
		case <-in.firstAlive:
			// Not sooner, as the rest of a request that a stop has cut in two comes with the first events.
			workers.Go(func() { in.releaseDue(ctx) })
			c.offerMenu(ctx)
			c.probe(ctx)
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

func (c *Conn) offerMenu(ctx context.Context) {
	menu, ok := c.adapter.(channel.Menu)
	if !ok {
		return
	}
	err := call(ctx, requestTimeout, func(ctx context.Context) error { return menu.SetCommands(ctx, c.handler.Menu()) })
	if err != nil && ctx.Err() == nil {
		c.log.Warn("the command menu was not set; commands work without it", "error", err)
	}
}

// Download passes the content of a file that a person sent to save.
func (c *Conn) Download(ctx context.Context, a channel.Attachment, save func(io.Reader) error) error {
	downloader, ok := c.adapter.(channel.Downloader)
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

// SendUnrecorded makes one attempt to post a short text without the database, and so without
// the outbox. It is only for saying that the database does not work.
func (c *Conn) SendUnrecorded(ctx context.Context, to channel.Place, key, text string) error {
	return call(ctx, requestTimeout, func(ctx context.Context) error {
		_, err := c.adapter.Send(ctx, channel.Message{To: to, Key: key, Text: channel.Plain(c.db.Secrets.Scrub(text))})
		return err
	})
}

// A chat whose id changes keeps its first id inside the program, so that conversations,
// tasks and configured addresses go on working. Only the adapter sees the new one.

func (c *Conn) recordMove(tx *store.Tx, from, to string) error {
	if to == "" || to == from {
		return nil
	}
	err := tx.Exec(`UPDATE moved_chats SET now_at = ? WHERE channel = ? AND now_at = ?`, to, c.name, from)
	if err != nil {
		return err
	}
	isNew, err := tx.Changed(`INSERT OR IGNORE INTO moved_chats (channel, chat, now_at) VALUES (?, ?, ?)`, c.name, from, to)
	if err != nil || !isNew {
		return err
	}
	return audit.Append(tx, audit.System("relay"), "chat.moved", c.name, audit.Detail{"from": from, "to": to})
}

// currentPlace returns the place as the service knows it today.
func (c *Conn) currentPlace(at channel.Place) (channel.Place, error) {
	if at.Direct {
		return at, nil
	}
	var err error
	at.Chat, err = store.Value[string](c.db, `SELECT coalesce(max(now_at), ?2) FROM moved_chats WHERE channel = ?1 AND chat = ?2`, c.name, at.Chat)
	return at, err
}

// originalPlace is the reverse of currentPlace.
func (c *Conn) originalPlace(q store.Querier, at channel.Place) (channel.Place, error) {
	if at.Direct {
		return at, nil
	}
	var err error
	at.Chat, err = store.Value[string](q, `SELECT coalesce(
		(SELECT chat FROM moved_chats WHERE channel = ?1 AND now_at = ?2 ORDER BY id LIMIT 1), ?2)`, c.name, at.Chat)
	return at, err
}
