package telegram

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/go-telegram/bot"

	"countersign/channel"
)

func (a *adapter) Identify(ctx context.Context) (string, error) {
	me, err := a.poller.identify(ctx)
	return me.name, err
}

// InviteLink returns a link whose opening sends "/start CODE".
func (a *adapter) InviteLink(ctx context.Context, code string) (string, error) {
	name, err := a.Identify(ctx)
	if err != nil {
		return "", err
	}
	return "https://t.me/" + url.PathEscape(name) + "?start=" + url.QueryEscape(code), nil
}

func (a *adapter) Reach(ctx context.Context, at channel.Place) error {
	ctx, cancel := context.WithTimeout(ctx, smallCallTimeout)
	defer cancel()
	info, err := a.api.GetChat(ctx, &bot.GetChatParams{ChatID: at.Chat})
	if err != nil {
		return a.probeError(at, err)
	}
	if at.Direct {
		// getChat also finds people who blocked the bot or never started it. Short of a
		// post, only a chat action tells.
		return a.Typing(ctx, at, true)
	}
	member, err := a.api.GetChatMember(ctx, &bot.GetChatMemberParams{ChatID: at.Chat, UserID: a.api.ID()})
	switch {
	case err != nil:
		return a.probeError(at, err)
	case member.Left != nil, member.Banned != nil, member.Restricted != nil && !member.Restricted.IsMember:
		return failure(channel.ChatClosed, botKicked)
	case member.Restricted != nil && !member.Restricted.CanSendMessages,
		member.Member != nil && info.Permissions != nil && !info.Permissions.CanSendMessages:
		return failure(channel.ChatClosed, noRights)
	}
	return nil
}

func (a *adapter) probeError(at channel.Place, err error) error {
	if lacksMethod(err) {
		return fmt.Errorf("look up the Telegram chat: %w", errors.ErrUnsupported)
	}
	return a.explain.in(at, err)
}
