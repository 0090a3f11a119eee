package rocketchat

import (
	"context"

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
	return m != nil && m.System == "", err
}
