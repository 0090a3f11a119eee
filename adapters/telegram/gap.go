package telegram

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"countersign/channel"
)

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
