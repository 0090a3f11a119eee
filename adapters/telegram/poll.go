package telegram

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"countersign/channel"
)

const (
	// maxPollSlack is the most by which an answer may be late before its poll is given up.
	maxPollSlack = 10 * time.Second
	// repeatHold is how long Telegram holds a poll that closely follows one with the
	// same offset, even if it asked for less.
	repeatHold = 3 * time.Second
	// minPollGap spaces out polls that bring nothing new.
	minPollGap = 500 * time.Millisecond
	// burst is so many updates at once that more are likely. Telegram gives 100 at most.
	burst = 10
)

// A poller receives updates: it stores each batch, then confirms it with the next poll.
//
// It stores no offset. Telegram remembers what is unconfirmed, the inbox drops repeats,
// and an old offset could confirm unseen updates once their ids have started afresh.
type poller struct {
	api     *client
	explain explainer
	log     *slog.Logger
	timeout time.Duration
	// contested is set from a 409 until a long poll ends well. A quick poll proves
	// nothing then, because the newcomer always wins against another poller.
	contested bool
}

func (p *poller) deadline() time.Duration {
	return max(p.timeout, repeatHold) + min(maxPollSlack, p.timeout)
}

func (p *poller) run(ctx context.Context, in channel.Inbox) error {
	me, err := p.identify(ctx)
	if err != nil {
		return err
	}
	polls, err := openPollLog(ctx, in)
	if err != nil {
		return err
	}
	var offset int64
	var more bool
	for quick := !p.contested; ; quick = more {
		started := time.Now()
		updates, err := p.poll(ctx, offset, quick)
		if err != nil {
			return err
		}
		events, next := p.decode(me, updates)
		announced := more
		more = len(updates) >= burst && next > offset
		batch := channel.Batch{Events: events, More: more}
		polls.record(&batch, time.Now())
		if len(batch.Events) > 0 || len(batch.Cursors) > 0 || announced {
			if err := in.Accept(ctx, batch); err != nil {
				return fmt.Errorf("store Telegram updates: %w", err)
			}
		}
		in.Alive()
		if !quick && (next == 0 || next == offset) {
			select {
			case <-time.After(minPollGap - time.Since(started)):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		offset = next
	}
}

func (p *poller) identify(ctx context.Context) (identity, error) {
	ctx, cancel := context.WithTimeout(ctx, min(p.deadline(), smallCallTimeout))
	defer cancel()
	me, err := p.api.GetMe(ctx)
	if err != nil {
		return identity{}, p.explain.request(err)
	}
	return identity{id: me.ID, name: me.Username}, nil
}

func (p *poller) poll(ctx context.Context, offset int64, quick bool) ([]json.RawMessage, error) {
	wait := p.timeout
	if quick {
		wait = 0
	}
	ctx, cancel := context.WithTimeout(ctx, p.deadline())
	defer cancel()
	updates, err := p.api.getUpdates(ctx, offset, wait)
	if err == nil {
		p.contested = false
		return updates, nil
	}
	if hasStatus(err, http.StatusConflict) {
		p.contested = true
	}
	if wire, ok := errors.AsType[*wireError](err); ok && wire.written && ctx.Err() != nil {
		return nil, failure(channel.Cut, pollStalled)
	}
	return nil, p.explain.request(err)
}

// decode returns the events in the updates and the offset that confirms them all, which
// is zero if there are none. It skips what it cannot read, as that would otherwise be
// offered again and again, ahead of everything else.
func (p *poller) decode(me identity, updates []json.RawMessage) (events []channel.Event, next int64) {
	for _, raw := range updates {
		var u update
		// After a field of the wrong type, Unmarshal still fills in the others.
		err := json.Unmarshal(raw, &u)
		if u.ID == 0 {
			p.log.Warn("skipped a Telegram update without an id")
			continue
		}
		next = u.ID + 1
		if err != nil {
			p.log.Warn("skipped an unreadable Telegram update", "update", u.ID, "error", p.explain.detail(err))
			continue
		}
		if event, ok := u.event(me); ok {
			events = append(events, event)
		}
	}
	return events, next
}
