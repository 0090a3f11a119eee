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
	"countersign/channel/channeltest"
)

// A Server is Telegram, as one bot sees it. It is a [channeltest.Remote] with
// [channeltest.Rooms], [channeltest.Uploads] and [channeltest.Faults].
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
	channeltest.Faults
}

// NewServer starts a server on a loopback port, and stops it when the test ends. It has
// one person, who has started the bot, and one forum with one topic. Flood limits are on
// and privacy mode is off.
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

// OnSend has pick choose the fault, or "" for none, of each sendMessage and sendDocument
// that has no other. Calls may overlap; pick may block and use the server. Nil ends it.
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

// A PollMode is a way for getUpdates to behave.
type PollMode int

// The modes of [Server.SetPollMode].
const (
	PollsNormal = PollMode(servertest.PollsNormal)
	// PollsHang leaves polls unanswered until the client gives up or the mode changes.
	PollsHang = PollMode(servertest.PollsHang)
)

// SetPollMode changes how polls behave, including one that is waiting.
func (s *Server) SetPollMode(mode PollMode) { s.full.SetPollMode(servertest.PollMode(mode)) }

// LastUpdateID returns the id of the newest update. The first one is 100.
func (s *Server) LastUpdateID() int64 { return s.full.LastUpdateID() }

// Reoffer puts an earlier update in the next answer to a poll, even if it was confirmed.
func (s *Server) Reoffer(id int64) { s.full.Reoffer(id) }

// Messages returns the bot's posts in every topic of a chat, oldest first.
func (s *Server) Messages(chatID string) []channeltest.Post {
	var posts []channeltest.Post
	for _, m := range s.full.Messages(chatID) {
		posts = append(posts, m.Post)
	}
	return posts
}

// A Standing is the bot's position in a direct chat.
type Standing int

// The standings of [Server.SetStanding].
const (
	Member  = Standing(servertest.Member)
	Blocked = Standing(servertest.Blocked)
)

// SetStanding changes the bot's position in a chat, with the update that Telegram sends.
func (s *Server) SetStanding(chatID string, standing Standing) {
	s.full.SetStanding(chatID, servertest.Standing(standing))
}
