// Package rocketchattest runs a Rocket.Chat server on loopback for tests, and plays
// the people on it.
//
// It keeps to the limits, errors and oddities found in Rocket.Chat's source and API
// schemas. It has never been compared with a running server. Every method is safe for
// concurrent use, and fails the test if it cannot do as asked. A client may vanish at
// any instant.
package rocketchattest

import (
	"net/http"
	"testing"
	"time"

	"countersign/adapters/rocketchat/internal/servertest"
	"countersign/channel"
	"countersign/channel/channeltest"
)

// A Server is a workspace with a bot, a person named alice and a public room named ops.
// It plays alice as a [channeltest.Remote] with [channeltest.Rooms], [channeltest.Uploads],
// [channeltest.Deletions], [channeltest.Replies], [channeltest.Edits], [channeltest.UnknownKinds],
// [channeltest.Reactions] and [channeltest.Faults].
type Server struct {
	// URL, UserID and Token are the bot's settings.
	URL, UserID, Token string

	remote
	full *servertest.Server
}

type remote interface {
	channeltest.Remote
	channeltest.Rooms
	channeltest.Uploads
	channeltest.Deletions
	channeltest.Replies
	channeltest.Edits
	channeltest.UnknownKinds
	channeltest.Reactions
	channeltest.Faults
}

// An Option changes how a [Server] is set up.
type Option struct {
	full servertest.Option
}

// WithSubPath serves under a path such as "/chat".
func WithSubPath(path string) Option { return Option{servertest.WithSubPath(path)} }

// WithEditLimit turns on the server's DDP rate limiter, under which a card can be rewritten 10 times in 10 seconds.
// It is off otherwise, as tests decide cards far faster than people do.
func WithEditLimit() Option { return Option{servertest.WithMethodLimit(true)} }

// NewServer starts a server that stops when the test ends.
func NewServer(t testing.TB, options ...Option) *Server {
	t.Helper()
	chosen := []servertest.Option{servertest.WithMethodLimit(false)}
	for _, o := range options {
		chosen = append(chosen, o.full)
	}
	full := servertest.NewServer(t, chosen...)
	return &Server{URL: full.URL, UserID: full.UserID, Token: full.Token, remote: full, full: full}
}

// AddUser creates an account and returns its user id. It joins no room.
func (s *Server) AddUser(username string) string { return s.full.AddUser(username) }

// Join has alice add the user to a room.
func (s *Server) Join(userID string, at channel.Place) { s.full.Join(userID, at) }

// SayAs posts text as the user. Posting joins a public room.
func (s *Server) SayAs(userID string, at channel.Place, text string) { s.full.SayAs(userID, at, text) }

// ReplyAs posts text as the user, with a quote of the message in front. Without text, it forwards the message.
func (s *Server) ReplyAs(userID string, at channel.Place, to channel.Ref, text string) channel.Ref {
	return s.full.ReplyAs(userID, at, to, text)
}

// Alert posts as an incoming webhook does: without text, and with one attachment that has the title, text and fields.
func (s *Server) Alert(at channel.Place, title, text string, fields map[string]string) channel.Ref {
	return s.full.Alert(at, title, text, fields)
}

// RecordAs sends audio as the user, in the way that the web client sends a voice recording.
func (s *Server) RecordAs(userID string, at channel.Place, audio []byte) {
	s.full.RecordAs(userID, at, audio)
}

// PressAs clicks a button as the user. One that an edit has removed still works, as in a
// client that lags behind.
func (s *Server) PressAs(userID string, on channeltest.Post, label string) {
	s.full.PressAs(userID, on, label)
}

// UploadAs sends a file as the user.
func (s *Server) UploadAs(userID string, at channel.Place, caption string, f channel.File) {
	s.full.UploadAs(userID, at, caption, f)
}

// PostsWithThreads returns what the bot has posted in a room and in its threads, oldest first.
func (s *Server) PostsWithThreads(room channel.Place) []channeltest.Post {
	return s.full.PostsWithThreads(room)
}

// A Request is an HTTP request that the server received. Do not change its header.
type Request struct {
	Method string
	// Path is without the sub-path: "/api/v1/chat.sendMessage".
	Path, Query string
	Header      http.Header
	Body        string
}

// Requests returns every HTTP request so far, oldest first.
func (s *Server) Requests() []Request {
	var all []Request
	for _, r := range s.full.Requests() {
		all = append(all, Request(r))
	}
	return all
}

// Frames returns every DDP frame received so far, oldest first.
func (s *Server) Frames() []string { return s.full.Frames() }

// Listening reports whether a client is logged in and subscribed to messages.
func (s *Server) Listening() bool { return s.full.Listening() }

// Advance moves the server's clock forward.
func (s *Server) Advance(d time.Duration) { s.full.Advance(d) }

// DropSockets cuts every socket. New ones are accepted.
func (s *Server) DropSockets() { s.full.DropSockets() }

// SetUnavailable answers 503 to every attempt to post, or ends that.
func (s *Server) SetUnavailable(on bool) { s.full.SetUnavailable(on) }

// OnSend lets pick choose a fault for each attempt to post, or "" for none. Its
// calls never overlap, and it must not call the server. Nil removes the hook.
func (s *Server) OnSend(pick func() channeltest.Fault) { s.full.SetSendHook(pick) }
