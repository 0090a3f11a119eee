package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"countersign/adapters/telegram/telegramtest"
	"countersign/channel"
	"countersign/channel/channeltest"
)

// repeatMark starts a message that may have arrived before.
const repeatMark = "Possible repeat"

// A person has an account on each messenger.
type person struct {
	in   *instance
	name string
	tg   *telegramtest.User
	rcID string
}

func (in *instance) addPerson(name, telegramID string) *person {
	p := &person{in: in, name: name, tg: in.tg.AddUser(telegramID, true), rcID: in.rc.AddUser(name)}
	in.rc.Join(p.rcID, in.rc.Room())
	return p
}

func (p *person) listedAs(role string) option {
	return withConfig("people."+p.name, set("role", role), set("telegram", p.tg.Account()), set("rocketchat", p.rcID))
}

// telegram returns the person's direct chat with the bot.
func (p *person) telegram() chat { return p.inTelegram(p.tg.Place()) }

// rocketchat returns the person's direct chat with the bot.
func (p *person) rocketchat() chat { return p.inRocketchat(p.rocketchatPlace()) }

func (p *person) rocketchatPlace() channel.Place { return channel.Place{Chat: p.rcID, Direct: true} }

// toldOf returns the posts that hold the text, in both of the person's direct chats.
func (p *person) toldOf(text string) []channeltest.Post {
	return append(p.telegram().with(text), p.rocketchat().with(text)...)
}

// directChats is for running one test on each messenger.
var directChats = map[string]func(*person) chat{"telegram": (*person).telegram, "rocketchat": (*person).rocketchat}

func (p *person) inTelegram(at channel.Place) chat {
	return chat{
		t: p.in.t, name: fmt.Sprint("telegram ", at),
		say:   func(text string) { p.tg.Say(at, text) },
		reply: func(to channel.Ref, text string) { p.tg.Post(at, telegramtest.Incoming{Text: text, ReplyTo: to.ID}) },
		press: func(on channeltest.Post, label string) { p.tg.Press(on, label) },
		posts: func() []channeltest.Post { return p.in.tg.Posts(at) },
	}
}

func (p *person) inRocketchat(at channel.Place) chat {
	return chat{
		t: p.in.t, name: fmt.Sprint("rocketchat ", at),
		say:   func(text string) { p.in.rc.SayAs(p.rcID, at, text) },
		reply: func(to channel.Ref, text string) { p.in.rc.ReplyAs(p.rcID, at, to, text) },
		press: func(on channeltest.Post, label string) { p.in.rc.PressAs(p.rcID, on, label) },
		posts: func() []channeltest.Post {
			if at.Thread == "" {
				return p.in.rc.PostsWithThreads(at)
			}
			return p.in.rc.Posts(at)
		},
	}
}

// approverChats returns every chat that gets a copy of a card.
func (in *instance) approverChats() []chat {
	return []chat{in.alice.telegram(), in.alice.rocketchat(), in.bob.telegram(), in.bob.rocketchat()}
}

// A chat is a place on either messenger, as one person sees it.
type chat struct {
	t     *testing.T
	name  string
	say   func(text string)
	reply func(to channel.Ref, text string)
	press func(on channeltest.Post, label string)
	// posts returns what the bot has posted, as it reads now.
	posts func() []channeltest.Post
}

func (c chat) filter(keep func(channeltest.Post) bool) []channeltest.Post {
	return slices.DeleteFunc(c.posts(), func(p channeltest.Post) bool { return !keep(p) })
}

// with returns the posts that hold the text.
func (c chat) with(text string) []channeltest.Post {
	return c.filter(func(p channeltest.Post) bool { return strings.Contains(p.Text, text) })
}

// statusMark starts a status message, which any work can get on a busy machine.
const statusMark = "⏳ Working"

func isStatus(text string) bool { return strings.Contains(text, statusMark) }

// cards returns the posts that have buttons, other than status messages.
func (c chat) cards() []channeltest.Post {
	return c.filter(func(p channeltest.Post) bool { return len(p.Buttons) > 0 && !isStatus(p.Text) })
}

// waitForText returns the first post that holds the text.
func (c chat) waitForText(text string) channeltest.Post {
	c.t.Helper()
	return c.waitForPost(fmt.Sprintf("%q", text), func() []channeltest.Post { return c.with(text) })
}

// waitForCard returns the first post that has buttons.
func (c chat) waitForCard() channeltest.Post {
	c.t.Helper()
	return c.waitForPost("a card", c.cards)
}

// waitForFile returns the first file that the bot has posted.
func (c chat) waitForFile() channel.File {
	c.t.Helper()
	return *c.waitForPost("a file", func() []channeltest.Post {
		return c.filter(func(p channeltest.Post) bool { return p.File != nil })
	}).File
}

func (c chat) waitForPost(what string, find func() []channeltest.Post) channeltest.Post {
	c.t.Helper()
	var found []channeltest.Post
	defer func() {
		if len(found) == 0 {
			c.t.Logf("%s holds: %.300q", c.name, texts(c.posts()))
		}
	}()
	waitFor(c.t, what+" in "+c.name, func() bool {
		found = find()
		return len(found) > 0
	})
	return found[0]
}

// reread returns a post as it reads now.
func (c chat) reread(post channeltest.Post) channeltest.Post {
	c.t.Helper()
	found := c.filter(func(p channeltest.Post) bool { return p.Ref == post.Ref })
	require.Len(c.t, found, 1)
	return found[0]
}

func texts(posts []channeltest.Post) []string {
	all := make([]string, len(posts))
	for i, p := range posts {
		all[i] = p.Text
	}
	return all
}
