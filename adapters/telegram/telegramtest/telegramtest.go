// Package telegramtest is a Telegram Bot API server for tests, and plays the people on it.
//
// It enforces the limits and gives the errors that Telegram's documentation and open
// source describe. It has not been compared with the live service. Every method is safe
// for concurrent use, and fails the test if it cannot do as asked. A client may vanish at
// any instant.
package telegramtest

import (
	"testing"
	"time"

	"countersign/adapters/telegram/internal/servertest"
	"countersign/channel"
	"countersign/channel/channeltest"
)

// A Server is Telegram, as one bot sees it. It is a [channeltest.Remote] with [channeltest.Rooms],
// [channeltest.Uploads], [channeltest.Replies], [channeltest.Edits], [channeltest.UnknownKinds],
// [channeltest.Reactions], [channeltest.Drafts] and [channeltest.Faults]. The file of a post is Inline
// if it was sent as a photo.
type Server struct {
	// URL and Token are the bot's api_url and token.
	URL, Token string

	remote
	full *servertest.Server
}

type remote interface {
	channeltest.Remote
	channeltest.Rooms
	channeltest.Uploads
	channeltest.Replies
	channeltest.Edits
	channeltest.UnknownKinds
	channeltest.Reactions
	channeltest.Drafts
	channeltest.Faults
}

// NewServer starts a server on a loopback port, and stops it when the test ends. It has
// one person, who has started the bot, and one forum, "Operations", with one topic. Flood limits
// are on and privacy mode is off.
func NewServer(t testing.TB) *Server {
	t.Helper()
	full := servertest.NewServer(t)
	return &Server{URL: full.URL, Token: full.Token, remote: full, full: full}
}

// A Request is a call that the server received. Do not change its map or its slice.
type Request struct {
	// Method is the Bot API method, or "file" for a download.
	Method string
	// Params holds strings as they are and everything else as JSON.
	Params map[string]string
	Body   []byte
	At     time.Time
	// Status is that of the answer. It is zero before one, and if the connection was cut.
	Status int
}

func request(r servertest.Request) Request {
	return Request{Method: r.Method, Params: r.Params, Body: r.Body, At: r.At, Status: r.Status}
}

// Requests returns the calls of the given methods, or all calls, oldest first.
func (s *Server) Requests(methods ...string) []Request {
	var found []Request
	for _, r := range s.full.Requests(methods...) {
		found = append(found, request(r))
	}
	return found
}

// Answers returns the notes with which the bot has answered presses, oldest first.
func (s *Server) Answers() []string {
	var notes []string
	for _, a := range s.full.Answers() {
		notes = append(notes, a.Text)
	}
	return notes
}

// Polling reports whether a poll is waiting.
func (s *Server) Polling() bool { return s.full.Polling() }

// Unconfirmed returns how many updates the bot has yet to confirm.
func (s *Server) Unconfirmed() int { return s.full.Unconfirmed() }

// SetFloodLimits switches the flood limits on or off.
func (s *Server) SetFloodLimits(on bool) { s.full.SetFloodLimits(on) }

// SetUnavailable makes every send and edit fail with a proxy's 503, or ends that.
func (s *Server) SetUnavailable(on bool) { s.full.SetUnavailable(on) }

// OnSend has pick choose the fault, or "" for none, of each sendMessage, sendRichMessage, sendPhoto and
// sendDocument that has no other. Calls may overlap; pick may block and use the server. Nil ends it.
func (s *Server) OnSend(pick func(Request) channeltest.Fault) {
	if pick == nil {
		s.full.OnSend(nil)
		return
	}
	s.full.OnSend(func(r servertest.Request) channeltest.Fault { return pick(request(r)) })
}

// RefuseNext makes the next call of a method fail with a Bot API error. Several queue up.
func (s *Server) RefuseNext(method string, status int, description string) {
	s.full.RefuseNext(method, status, description)
}

// AnswerNext makes the next call of a method do nothing and get exactly this answer.
func (s *Server) AnswerNext(method string, status int, body string) {
	s.full.AnswerNext(method, status, body)
}

// SetPollsHang leaves every poll unanswered, also one that is waiting, or ends that.
func (s *Server) SetPollsHang(hang bool) {
	mode := servertest.PollsNormal
	if hang {
		mode = servertest.PollsHang
	}
	s.full.SetPollMode(mode)
}

// ReofferLast puts the newest update in the next answer to a poll, even if it was confirmed.
func (s *Server) ReofferLast() { s.full.Reoffer(s.full.LastUpdateID()) }

// SetBlocked has the person block the bot, or unblock it, with the update that Telegram sends.
func (s *Server) SetBlocked(account string, blocked bool) {
	standing := servertest.Member
	if blocked {
		standing = servertest.Blocked
	}
	s.full.SetStanding(account, standing)
}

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
	Photo bool
	// VoiceSeconds, if it is not zero, sends the file as a voice note of that length.
	VoiceSeconds int
	// Album is equal in the messages of one album.
	Album string
	// Links hides an address behind the first occurrence of each key in Text.
	Links map[string]string
	// Latitude and Longitude, unless both are zero, send a location.
	Latitude, Longitude float64
	// RichBlocks sends a rich message. It is the JSON list of its blocks, such as [{"type":"paragraph","text":"hi"}].
	RichBlocks string
	// ReplyTo is the id of a message in the same chat.
	ReplyTo   string
	Forwarded bool
}

// Post posts a message. In the direct chat, that starts or unblocks the bot.
func (u *User) Post(at channel.Place, in Incoming) channel.Ref {
	return u.full.Post(at, servertest.Incoming{
		Text: in.Text, File: in.File, Photo: in.Photo, VoiceSeconds: in.VoiceSeconds, Album: in.Album, Links: in.Links,
		Latitude: in.Latitude, Longitude: in.Longitude, RichBlocks: in.RichBlocks, ReplyTo: in.ReplyTo, Forwarded: in.Forwarded,
	})
}

// Edit changes the text of the person's message.
func (u *User) Edit(ref channel.Ref, text string) { u.full.Edit(ref, text) }

// Press presses a button. One that an edit has removed can be pressed through a Post
// from before the edit, as on a screen that lags.
func (u *User) Press(on channeltest.Post, label string) { u.full.Press(on, label) }
