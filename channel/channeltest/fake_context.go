package channeltest

import (
	"context"
	"slices"
	"time"

	"countersign/channel"
)

// The accounts of the Fake's bot, and of the person behind [Fake.SayAsStranger].
const (
	fakeBot      = "bot"
	fakeStranger = "stranger"
)

type fakeMessage struct {
	channel.Quote
	at                 channel.Place
	addressed, reacted bool
}

// messageByRef returns nil for an unknown message. Its caller holds the lock.
func (f *Fake) messageByRef(ref channel.Ref) *fakeMessage {
	for _, m := range slices.Backward(f.said) {
		if m.Ref == ref {
			return m
		}
	}
	return nil
}

// SayAsStranger posts text as the account "stranger".
func (f *Fake) SayAsStranger(at channel.Place, text string) (ref channel.Ref) {
	f.update(func() {
		e := f.posted(fakeStranger, at, text)
		ref = e.Ref
		f.enqueue(e)
	})
	return ref
}

// Reply replies to a message as [Fake.Account].
func (f *Fake) Reply(at channel.Place, to channel.Ref, text string) {
	f.ReplyAs(f.Account(), at, to, text)
}

// ReplyAs replies to a message as anyone. A reply to the bot is addressed to it.
func (f *Fake) ReplyAs(account string, at channel.Place, to channel.Ref, text string) {
	f.update(func() {
		e := f.posted(account, at, text)
		e.ReplyTo = to.ID
		if m := f.messageByRef(to); m != nil {
			e.Quotes, e.Addressed = []channel.Quote{m.Quote}, e.Addressed || m.Account == fakeBot
		}
		f.enqueue(e)
	})
}

// Forward passes a stranger's text on as [Fake.Account].
func (f *Fake) Forward(at channel.Place, text string) {
	f.update(func() {
		e := f.posted(f.Account(), at, text)
		e.Forwarded, e.ForwardedFrom, f.said[len(f.said)-1].Account = true, fakeStranger, ""
		f.enqueue(e)
	})
}

// EditLast changes the latest message of [Fake.Account] at the place.
func (f *Fake) EditLast(at channel.Place, text string) {
	f.update(func() {
		for _, m := range slices.Backward(f.said) {
			if m.at == at && m.Account == f.Account() {
				m.Text = text
				f.enqueue(channel.Event{
					Account: m.Account, Place: at, Text: text, SentAt: time.Now(), Ref: m.Ref, Addressed: m.addressed, Edited: true, EditedBySender: true,
				})
				return
			}
		}
	})
}

// SendUnknown posts something unreadable as [Fake.Account].
func (f *Fake) SendUnknown(at channel.Place) {
	f.update(func() {
		e := f.posted(f.Account(), at, "")
		e.Unread = "a hologram"
		f.enqueue(e)
	})
}

func (f threader) ReadThread(_ context.Context, at channel.Place, limit int) (quotes []channel.Quote, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range f.said {
		if m.at == at {
			quotes = append(quotes, m.Quote)
		}
	}
	quotes = quotes[max(0, len(quotes)-limit):]
	if root := f.messageByRef(channel.Ref{Chat: at.Chat, ID: at.Thread}); root != nil {
		quotes = slices.Insert(quotes, 0, root.Quote)
	}
	return quotes, nil
}
