package telegramtest

import (
	"countersign/adapters/telegram/internal/servertest"
	"countersign/channel"
	"countersign/channel/channeltest"
)

// A User is a person on the server. Everyone is in the forum.
type User struct {
	full *servertest.User
}

// Person returns the person whom the server plays as a [channeltest.Remote].
func (s *Server) Person() *User { return &User{s.full.Person()} }

// AddUser adds a person, whose account id is a positive number. The bot cannot write to
// one who has not started it, until they say something in their direct chat.
func (s *Server) AddUser(account string, started bool) *User {
	return &User{s.full.AddUser(account, started)}
}

// Account returns the person's account id.
func (u *User) Account() string { return u.full.Account() }

// Place returns the person's direct chat with the bot.
func (u *User) Place() channel.Place { return u.full.Place() }

// Say posts text.
func (u *User) Say(at channel.Place, text string) channel.Ref { return u.full.Say(at, text) }

// Incoming is a message from a person.
type Incoming struct {
	// Text is the caption if there is a file.
	Text string
	File *channel.File
	// Photo sends the file as a photo in several sizes, and not as a document.
	Photo     bool
	Forwarded bool
}

// Post posts a message. In the direct chat, that starts or unblocks the bot.
func (u *User) Post(at channel.Place, in Incoming) channel.Ref {
	return u.full.Post(at, servertest.Incoming{Text: in.Text, File: in.File, Photo: in.Photo, Forwarded: in.Forwarded})
}

// Edit changes the text of the person's message.
func (u *User) Edit(ref channel.Ref, text string) { u.full.Edit(ref, text) }

// Press presses a button. One that an edit has removed can be pressed through a Post
// from before the edit, as on a screen that lags.
func (u *User) Press(on channeltest.Post, label string) { u.full.Press(on, label) }
