package zulip

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"countersign/channel"
)

func (a *adapter) Send(ctx context.Context, m channel.Message) (channel.Ref, error) {
	if !m.To.Direct {
		return channel.Ref{}, failure(channel.ChatClosed, "no-rooms", "This adapter writes only to people.", "Use an address such as @alice.")
	}
	var sent struct{ ID json.Number }
	form := url.Values{"type": {"direct"}, "to": {"[" + m.To.Chat + "]"}, "content": {render(m)}}
	if err := a.call(ctx, http.MethodPost, "/messages", form, &sent); err != nil {
		return channel.Ref{}, err
	}
	return channel.Ref{Chat: m.To.Chat, ID: sent.ID.String()}, nil
}

// Edit makes the adapter a [channel.Editor].
func (a *adapter) Edit(ctx context.Context, ref channel.Ref, m channel.Message) error {
	return a.call(ctx, http.MethodPatch, "/messages/"+ref.ID, url.Values{"content": {render(m)}}, new(struct{}))
}

// render gives each action as a command to type, outside the fence, where no text can pose as one.
func render(m channel.Message) string {
	lines := []string{fenced(m.Text)}
	for _, action := range m.Actions {
		lines = append(lines, action.Label+": `"+prefix+action.Command+"`")
	}
	return strings.Join(lines, "\n")
}

// fenced puts text in a code block that it cannot close. Nothing there pings or is previewed.
func fenced(t channel.Text) string {
	text, fence := t.String(), "```"
	for strings.Contains(text, fence) {
		fence += fence
	}
	return fence + "text\n" + text + "\n" + fence
}
