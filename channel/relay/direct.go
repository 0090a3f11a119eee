package relay

import (
	"context"

	"countersign/channel"
)

// SendUnrecorded makes one attempt to post a short text without the database, and so past
// the outbox. It is only for saying that the database does not work.
func (l *Conn) SendUnrecorded(ctx context.Context, to channel.Place, key, text string) error {
	return call(ctx, requestTimeout, func(ctx context.Context) error {
		_, err := l.adapter.Send(ctx, channel.Message{To: to, Key: key, Text: channel.Plain(l.db.Secrets.Scrub(text))})
		return err
	})
}
