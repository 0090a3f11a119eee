package zulip

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"time"

	"countersign/channel"
)

func (a *adapter) Run(ctx context.Context, in channel.Inbox) error {
	var bot struct {
		ID int64 `json:"user_id"`
	}
	if err := a.call(ctx, http.MethodGet, "/users/me", nil, &bot); err != nil {
		return err
	}
	after, err := a.position(ctx, in)
	if err != nil {
		return err
	}
	for {
		messages, err := a.directMessages(ctx, after, 0, 100)
		if err != nil {
			return err
		}
		in.Alive()
		var events []channel.Event
		for _, m := range messages {
			if after = strconv.FormatInt(m.ID, 10); m.Sender != bot.ID && len(m.Recipients) == 2 {
				events = append(events, m.event())
			}
		}
		if len(messages) > 0 {
			if err := in.Accept(ctx, channel.Batch{Events: events, Cursors: map[string]string{"after": after}}); err != nil {
				return err
			}
			continue
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(a.poll):
		}
	}
}

// position returns the id of the last message that was dealt with. A new channel starts
// at the newest, so that it obeys no command from the past.
func (a *adapter) position(ctx context.Context, in channel.Inbox) (string, error) {
	cursors, err := in.Cursors(ctx)
	if err != nil || cursors["after"] != "" {
		return cursors["after"], err
	}
	newest, err := a.directMessages(ctx, "newest", 1, 0)
	if err != nil {
		return "", err
	}
	after := "0"
	for _, m := range newest {
		after = strconv.FormatInt(m.ID, 10)
	}
	return after, in.Accept(ctx, channel.Batch{Cursors: map[string]string{"after": after}})
}

type message struct {
	ID         int64             `json:"id"`
	Sender     int64             `json:"sender_id"`
	Recipients []json.RawMessage `json:"display_recipient"` // the sender too
	Content    string            `json:"content"`
	SentAt     int64             `json:"timestamp"`
	EditedAt   int64             `json:"last_edit_timestamp"`
}

// quote is how Zulip writes what a person quotes or forwards.
var quote = regexp.MustCompile("(?mi)^(```+|~~~+) *quote")

func (m message) event() channel.Event {
	id, account := strconv.FormatInt(m.ID, 10), strconv.FormatInt(m.Sender, 10)
	return channel.Event{
		ID: id, Kind: channel.Posted, Account: account, Text: m.Content, SentAt: time.Unix(m.SentAt, 0),
		Place: channel.Place{Chat: account, Direct: true}, Ref: channel.Ref{Chat: account, ID: id},
		Addressed: true, Edited: m.EditedAt != 0, Forwarded: quote.MatchString(m.Content),
	}
}

// directMessages returns those around the anchor, oldest first, as they were typed.
func (a *adapter) directMessages(ctx context.Context, anchor string, before, after int) ([]message, error) {
	var answer struct{ Messages []message }
	err := a.call(ctx, http.MethodGet, "/messages", url.Values{
		"narrow": {`[{"operator":"is","operand":"dm"}]`}, "apply_markdown": {"false"},
		"anchor": {anchor}, "include_anchor": {"false"},
		"num_before": {strconv.Itoa(before)}, "num_after": {strconv.Itoa(after)},
	}, &answer)
	return answer.Messages, err
}
