package telegram

import (
	"context"
	"net/url"
	"strings"
)

// InviteLink implements [channel.Inviter]. Opening the link sends "/start CODE".
func (a *adapter) InviteLink(ctx context.Context, code string) (string, error) {
	name, err := a.Identify(ctx)
	if err != nil {
		return "", err
	}
	return "https://t.me/" + url.PathEscape(strings.TrimPrefix(name, "@")) + "?start=" + url.QueryEscape(code), nil
}
