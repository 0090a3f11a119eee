package relay

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"countersign/channel"
	"countersign/store"
)

// draftEvery is the time before the first draft and between two, so a quick answer costs no request.
const draftEvery = time.Second

// Draft returns the function that shows an agent's answer at the place while it is written, or nil if that cannot be done
// there. The function takes all the Markdown so far, and never waits. Nothing more is shown after stop.
func (c *Conn) Draft(ctx context.Context, to Address, agent string) (show func(markdown string), stop func()) {
	drafter, ok := c.adapter.(channel.Drafter)
	if !ok || !to.Place.Direct {
		return nil, func() {}
	}
	ctx, stop = context.WithCancel(ctx)
	var latest atomic.Pointer[string]
	start := sync.OnceFunc(func() { go c.keepDrafting(ctx, drafter, to, agent, &latest) })
	return func(markdown string) {
		latest.Store(&markdown)
		start()
	}, stop
}

// keepDrafting gives up at the first failure, so that drafts never press on a service that is asking for a pause.
func (c *Conn) keepDrafting(ctx context.Context, drafter channel.Drafter, to Address, agent string, latest *atomic.Pointer[string]) {
	key, shown := rand.Text(), ""
	for store.Sleep(ctx, draftEvery) {
		safe := strings.TrimSpace(c.db.Secrets.WordsSoFar(*latest.Load()))
		if safe == shown || safe == "" {
			continue
		}
		shown = safe
		err := call(ctx, ackTimeout, func(ctx context.Context) error {
			place, open, err := c.openPlace(to)
			pieces := c.split(withoutCardMark(scrubbed(Prose(agent, safe), c.db.Secrets)))
			if err != nil || !open || len(pieces) == 0 {
				return err
			}
			return drafter.Draft(ctx, channel.Message{Key: key, To: place, Text: pieces[len(pieces)-1]})
		})
		if err != nil {
			c.log.Debug("a draft was not shown", "error", err)
			return
		}
	}
}
