package rocketchat

import (
	"context"
	"slices"

	"countersign/channel"
)

// CanThread has to ask, as the server takes a reply to a message that is gone, and then shows it to
// nobody. It also posts a reply in its root's room, whichever room was named.
func (a *adapter) CanThread(ctx context.Context, at channel.Place, root channel.Ref) (bool, error) {
	rid, err := a.rooms.resolve(ctx, at)
	if err != nil || rid != root.Chat {
		return false, err
	}
	m, err := a.api.message(ctx, root.ID)
	// A deleted message may leave a system message in its place.
	return m != nil && m.ordinary(), err
}

const (
	// threadPage is the server's default API_Upper_Count_Limit. With a lower one, pages are shorter.
	threadPage     = 100
	maxThreadPages = 10
)

// ReadThread checks the root's room, as a sender can name any message as the thread, and the server
// answers with the bot's access.
func (a *adapter) ReadThread(ctx context.Context, at channel.Place, limit int) ([]channel.Quote, error) {
	rid, err := a.rooms.existing(ctx, at)
	if err != nil {
		return nil, err
	}
	root, err := a.api.message(ctx, at.Thread)
	if err != nil {
		return nil, a.api.onlyRefused(err)
	}
	if root == nil || root.Room != rid {
		return nil, a.api.fail(refused, "the chat has no such thread")
	}
	var quotes []channel.Quote
	seen := map[string]bool{} // a reply that arrives meanwhile shifts the pages
	for page, offset := 0, 0; page < maxThreadPages && len(quotes) < limit; page++ {
		replies, total, err := a.api.replies(ctx, root.ID, offset, min(2*limit, threadPage))
		if err != nil {
			return nil, a.api.onlyRefused(err)
		}
		for _, m := range replies {
			if len(quotes) < limit && m.Room == rid && m.ordinary() && !seen[m.ID] {
				quotes, seen[m.ID] = append(quotes, quoteOf(m, a.api.userID)), true
			}
		}
		if offset += len(replies); offset >= total || len(replies) == 0 {
			break
		}
	}
	if root.ordinary() {
		quotes = append(quotes, quoteOf(*root, a.api.userID))
	}
	slices.Reverse(quotes)
	return quotes, nil
}
