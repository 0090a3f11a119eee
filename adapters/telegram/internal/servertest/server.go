// Package servertest is the Bot API server behind package telegramtest, which describes it.
// What only the adapter's own tests need is exported here alone, and so is free to change.
package servertest

import (
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"countersign/channel"
	"countersign/channel/channeltest"
)

// BotName is the bot's user name, without the @.
const BotName = "countersign_test_bot"

const (
	botID          = 7000000001
	botToken       = "7000000001:AAF-test_only_x9Qm2LrT7vKd4ZpW8sHbN"
	defaultAccount = "1001"
	defaultForum   = "-1001000000001"
	defaultTopic   = "7"
)

// A Server is Telegram, as one bot sees it.
type Server struct {
	// URL and Token are the bot's api_url and token.
	URL, Token string

	t      testing.TB
	port   *port
	person *User

	mu       sync.Mutex // guards everything below
	chats    map[string]*chat
	files    map[string][]byte
	presses  map[string]time.Time // unanswered ones, by callback query id
	serial   int
	privacy  bool
	queue    queue
	faults   faults
	flood    flood
	requests []*Request
	answers  []Answer
	typing   []channel.Place
	menu     []channel.Command
}

var _ interface {
	channeltest.Remote
	channeltest.Rooms
	channeltest.Uploads
	channeltest.Faults
} = (*Server)(nil)

// NewServer starts a server on a loopback port, and stops it when the test ends.
func NewServer(t testing.TB) *Server {
	t.Helper()
	s := &Server{
		Token:   botToken,
		t:       t,
		chats:   map[string]*chat{},
		files:   map[string][]byte{},
		presses: map[string]time.Time{},
		queue:   queue{nextID: 100, changed: make(chan struct{})},
		faults:  faults{scripted: map[string][]reply{}, removed: map[string]bool{}},
	}
	s.person = s.AddUser(defaultAccount, true)
	s.addForum(defaultForum, defaultTopic)

	var err error
	if s.port, err = reservePort(); err != nil {
		t.Fatalf("telegramtest: reserve a port: %v", err)
	}
	s.URL = "http://" + s.port.address
	t.Cleanup(s.port.release)
	s.SetDown(false)
	return s
}

// SetDown cuts every connection and refuses new ones, or ends that.
func (s *Server) SetDown(down bool) {
	s.t.Helper()
	if down {
		s.port.close()
		return
	}
	err := s.port.open(func(l net.Listener) {
		web := &http.Server{Handler: http.HandlerFunc(s.serve), ErrorLog: log.New(io.Discard, "", 0)}
		_ = web.Serve(l) // ends when the port closes
	})
	if err != nil {
		s.t.Fatalf("telegramtest: listen: %v", err)
	}
}

// Connections returns how many connections the server has accepted.
func (s *Server) Connections() int { return int(s.port.accepted.Load()) }

// Credential returns the token.
func (s *Server) Credential() string { return s.Token }

// Person returns the default person.
func (s *Server) Person() *User { return s.person }

// Account returns the default person's account id.
func (s *Server) Account() string { return defaultAccount }

// Say posts text as the default person.
func (s *Server) Say(at channel.Place, text string) {
	s.t.Helper()
	s.person.Say(at, text)
}

// Press presses a button as the default person.
func (s *Server) Press(on channeltest.Post, label string) {
	s.t.Helper()
	s.person.Press(on, label)
}

// Upload sends a document as the default person.
func (s *Server) Upload(at channel.Place, caption string, f channel.File) {
	s.t.Helper()
	s.person.Post(at, Incoming{Text: caption, File: &f})
}

// Room returns the General topic of the default forum.
func (s *Server) Room() channel.Place { return channel.Place{Chat: defaultForum} }

// Thread returns topic 7 of the default forum.
func (s *Server) Thread() channel.Place {
	return channel.Place{Chat: defaultForum, Thread: defaultTopic}
}

// Mention returns the bot's name with its @ and a space.
func (s *Server) Mention() string { return "@" + BotName + " " }

// lock takes the mutex and returns what releases it.
func (s *Server) lock() (unlock func()) {
	s.mu.Lock()
	return s.mu.Unlock
}
