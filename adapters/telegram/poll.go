package telegram

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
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
	// burst is the number of updates in one answer from which more are likely to be waiting. Telegram
	// gives 100 at most.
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
// is zero if there are none. It confirms also what it cannot read, as that would otherwise be
// offered again and again, ahead of everything else.
func (p *poller) decode(me identity, updates []json.RawMessage) (events []channel.Event, next int64) {
	for _, raw := range updates {
		u, err := decodeUpdate(raw)
		if u.ID == 0 {
			p.log.Warn("skipped a Telegram update without an id")
			continue
		}
		next = u.ID + 1
		if err != nil {
			p.log.Warn("could not read a Telegram update", "update", u.ID, "error", p.explain.detail(err))
		}
		if event, ok := u.event(me); ok {
			events = append(events, event)
		}
	}
	return events, next
}

const (
	// updateLifetime is how long Telegram keeps a message that the bot has not fetched.
	updateLifetime = 24 * time.Hour
	// polledKey names the cursor that holds the time of a recent poll, in epoch seconds.
	polledKey = "polled"
	// recordPollEvery spares an idle bot a write for each poll.
	recordPollEvery = 10 * time.Minute
)

// A pollLog notices when polling has paused for so long that Telegram may have discarded messages.
type pollLog struct {
	// last is zero before the first poll ever. It has no monotonic reading, so a suspend counts.
	last time.Time
}

func openPollLog(ctx context.Context, in channel.Inbox) (*pollLog, error) {
	cursors, err := in.Cursors(ctx)
	if err != nil {
		return nil, fmt.Errorf("read cursors: %w", err)
	}
	seconds, err := strconv.ParseInt(cursors[polledKey], 10, 64)
	if err != nil {
		return &pollLog{}, nil //nolint:nilerr // no poll has been recorded yet
	}
	return &pollLog{last: time.Unix(seconds, 0)}, nil
}

// record adds to the batch of a successful poll its time, if that is due, and a warning of any gap before it.
func (l *pollLog) record(b *channel.Batch, now time.Time) {
	gap := now.Sub(l.last)
	if gap.Abs() < recordPollEvery {
		return
	}
	if !l.last.IsZero() && gap > updateLifetime {
		const layout = "2006-01-02 15:04 UTC"
		b.Events = append(b.Events, channel.Event{ID: fmt.Sprint("gap-", l.last.Unix()), Kind: channel.Warning, Problem: channel.Problem{
			Code: "telegram-messages-expired",
			Cause: "Telegram keeps a message for 24 hours, and Countersign was away for longer. Any that were sent to the bot between " +
				l.last.UTC().Format(layout) + " and " + now.Add(-updateLifetime).UTC().Format(layout) + " are lost.",
			Remedy: "Ask whoever wrote in that time to write again.",
		}})
	}
	l.last = time.Unix(now.Unix(), 0)
	b.Cursors = map[string]string{polledKey: strconv.FormatInt(now.Unix(), 10)}
}
