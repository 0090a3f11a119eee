package rocketchat

import (
	"context"
	"net/url"
)

// me returns the bot's own account, which proves the token.
func (c *client) me(ctx context.Context) (user, error) {
	var me user
	if err := c.get(ctx, "me", nil, &me); err != nil {
		return user{}, err
	}
	if me.Username == "" {
		return user{}, c.fail(notFound, "the answer names no account")
	}
	return me, nil
}

// message looks up a message. It returns nil if there certainly is none.
func (c *client) message(ctx context.Context, id string) (*message, error) {
	var answer struct{ Message *message }
	err := c.get(ctx, "chat.getMessage", url.Values{"msgId": {id}}, &answer)
	switch {
	case faultOf(err).bare:
		return nil, nil
	case err != nil:
		return nil, err
	case answer.Message == nil || answer.Message.ID != id:
		return nil, c.fail(cut, "the answer lacks the message")
	}
	return answer.Message, nil
}

// room looks up a room by "roomId" or "roomName".
func (c *client) room(ctx context.Context, by, value string) (room, error) {
	var answer struct{ Room room }
	if err := c.get(ctx, "rooms.info", url.Values{by: {value}}, &answer); err != nil {
		return room{}, err
	}
	if answer.Room.ID == "" {
		return room{}, c.fail(cut, "the answer lacks the room")
	}
	return answer.Room, nil
}

func (c *client) subscriptions(ctx context.Context) ([]subscription, error) {
	var answer struct{ Update *[]subscription }
	if err := c.get(ctx, "subscriptions.get", nil, &answer); err != nil {
		return nil, err
	}
	if answer.Update == nil {
		return nil, c.fail(cut, "the answer lacks the list of rooms")
	}
	return *answer.Update, nil
}

// changes returns the room's messages that were posted or changed after since, newest first.
func (c *client) changes(ctx context.Context, rid string, since stamp) ([]message, error) {
	var answer struct {
		Result *struct{ Updated []loose[message] }
	}
	query := url.Values{"roomId": {rid}, "lastUpdate": {since.time().Format("2006-01-02T15:04:05.000Z")}}
	if err := c.get(ctx, "chat.syncMessages", query, &answer); err != nil {
		return nil, err
	}
	if answer.Result == nil {
		return nil, c.fail(cut, "the answer lacks the messages")
	}
	messages := make([]message, len(answer.Result.Updated))
	for i, m := range answer.Result.Updated {
		messages[i] = m.value
		messages[i].Room = rid
	}
	return messages, nil
}
