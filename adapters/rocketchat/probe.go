package rocketchat

import (
	"context"
	"slices"

	"countersign/channel"
)

func (a *adapter) Identify(ctx context.Context) (string, error) {
	me, err := a.rooms.identify(ctx)
	if is(err, tokenRefused) {
		// REST refuses a wrong id just as a wrong token. The socket takes the token alone.
		sock, loginErr := dial(ctx, a.api, dialTimeout)
		if loginErr == nil {
			sock.close()
		} else if is(loginErr, wrongUserID) {
			return "", loginErr
		}
	}
	return me.Username, err
}

func (a *adapter) Reach(ctx context.Context, at channel.Place) error {
	rid, err := a.rooms.existing(ctx, at)
	if err != nil {
		return err
	}
	if rid == "" {
		_, err := a.rooms.username(ctx, at.Chat)
		return err
	}
	r, err := a.rooms.inspect(ctx, rid)
	if err != nil {
		if failure(err) == channel.ChatClosed && !at.Direct {
			a.rooms.forget(rid)
		}
		return err
	}
	me, err := a.rooms.self(ctx)
	switch {
	case r.Encrypted:
		return a.api.fail(roomEncrypted, "")
	case r.Archived:
		return a.api.fail(roomArchived, "")
	case err != nil:
		return err
	case slices.Contains(r.Muted, me.Username):
		return a.api.fail(muted, "")
	case r.ReadOnly && !a.mayPostInReadOnly(ctx, r):
		return a.api.fail(roomReadOnly, "")
	case at.Direct:
		return nil
	}
	subs, err := a.api.subscriptions(ctx)
	if err != nil || slices.ContainsFunc(subs, ofRoom(rid)) {
		return err
	}
	// A public room may take the bot's posts all the same, but no answer would be heard.
	doubt := a.api.fail(notMember, "")
	doubt.public.Failure = channel.NotSent
	return doubt
}

// mayPostInReadOnly is false only if the bot certainly has no exemption in the room.
func (a *adapter) mayPostInReadOnly(ctx context.Context, r room) bool {
	me, err := a.rooms.self(ctx)
	if err != nil || slices.Contains(r.Unmuted, me.Username) || slices.Contains(me.Roles, "admin") {
		return true
	}
	subs, err := a.api.subscriptions(ctx)
	i := slices.IndexFunc(subs, ofRoom(r.ID))
	return err != nil || (i >= 0 && len(subs[i].Roles) > 0)
}
