// Package servertest is the Bot API server behind package telegramtest, which describes it.
// What only the adapter's own tests need is exported here alone, and so is free to change.
package servertest

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"countersign/channel"
	"countersign/channel/channeltest"
)

// BotName is the bot's user name, without the @.
const BotName = "countersign_test_bot"

// GroupTitle is the name of every group.
const GroupTitle = "Operations"

const (
	botID           = 7000000001
	botToken        = "7000000001:AAF-test_only_x9Qm2LrT7vKd4ZpW8sHbN"
	defaultAccount  = "1001"
	strangerAccount = "6000001"
	defaultForum    = "-1001000000001"
	defaultTopic    = "7"
)

// A Server is Telegram, as one bot sees it.
type Server struct {
	// URL and Token are the bot's api_url and token.
	URL, Token string

	t        testing.TB
	port     *port
	person   *User
	stranger *User

	mu       sync.Mutex // guards everything below
	chats    map[string]*chat
	files    map[string][]byte
	presses  map[string]time.Time // unanswered ones, by callback query id
	serial   int
	queue    queue
	faults   faults
	flood    flood
	requests []*Request
	answers  []Answer
	typing   []channel.Place
	menu     []channel.Command
}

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
	s.stranger = s.AddUser(strangerAccount, false)
	s.addForum(defaultForum, defaultTopic)

	s.port = reservePort(t)
	s.URL = "http://" + s.port.address
	t.Cleanup(s.port.close)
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
	if err := s.port.open(s.serve); err != nil {
		s.t.Fatalf("telegramtest: listen: %v", err)
	}
}

// Connections returns how many connections the server has accepted.
func (s *Server) Connections() int { return len(s.port.accepted()) }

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

// SayAsStranger posts text as a member of the group whom no test has added.
func (s *Server) SayAsStranger(at channel.Place, text string) channel.Ref {
	s.t.Helper()
	return s.stranger.Say(at, text)
}

// Reply answers a message as the default person.
func (s *Server) Reply(at channel.Place, to channel.Ref, text string) {
	s.t.Helper()
	s.person.Post(at, Incoming{Text: text, ReplyTo: to.ID})
}

// Forward has the default person pass on someone else's text.
func (s *Server) Forward(at channel.Place, text string) {
	s.t.Helper()
	s.person.Post(at, Incoming{Text: text, Forwarded: true})
}

// EditLast changes the text of the default person's latest message at the place.
func (s *Server) EditLast(at channel.Place, text string) {
	s.t.Helper()
	s.person.Edit(s.person.latest(at), text)
}

// SendUnknown has the default person send a kind of message that Telegram does not have.
func (s *Server) SendUnknown(at channel.Place) {
	s.t.Helper()
	s.person.Post(at, Incoming{Fields: `{"hologram":{"depth":3}}`})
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

// A port is a loopback address that can refuse connections for a while. A socket that is
// bound but never listens keeps Linux from giving the number to another test meanwhile.
type port struct {
	address string

	mu       sync.Mutex
	web      *http.Server // nil while the port is closed
	listener net.Listener

	// connsMu is apart from mu because closing the server waits for its ConnState hook.
	connsMu sync.Mutex
	conns   []net.Conn
}

func reservePort(t testing.TB) *port {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatalf("telegramtest: reserve a port: %v", err)
		}
	}
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	must(err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	must(syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	must(syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(fd)
	must(err)
	return &port{address: fmt.Sprintf("127.0.0.1:%d", bound.(*syscall.SockaddrInet4).Port)}
}

func (p *port) open(handler http.HandlerFunc) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.web != nil {
		return nil
	}
	listener, err := listen(p.address)
	if err != nil {
		return err
	}
	web := &http.Server{Handler: handler, ConnState: p.track, ErrorLog: log.New(io.Discard, "", 0)}
	p.web, p.listener = web, listener
	go func() { _ = web.Serve(listener) }() // ends when the port closes
	return nil
}

// listen waits out a child process that, between fork and exec, holds the old listener.
func listen(address string) (net.Listener, error) {
	deadline := time.Now().Add(5 * time.Second)
	for {
		l, err := net.Listen("tcp4", address)
		if err == nil || time.Now().After(deadline) {
			return l, err
		}
		time.Sleep(time.Millisecond)
	}
}

func (p *port) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.web == nil {
		return
	}
	_ = p.listener.Close() // also if Serve has not begun yet
	for _, c := range p.accepted() {
		_ = c.(*net.TCPConn).SetLinger(0) // makes the close a reset, so that the client's next write fails at once
	}
	_ = p.web.Close()
	p.web = nil
}

func (p *port) track(c net.Conn, state http.ConnState) {
	p.connsMu.Lock()
	defer p.connsMu.Unlock()
	if state == http.StateNew {
		p.conns = append(p.conns, c)
	}
}

func (p *port) accepted() []net.Conn {
	p.connsMu.Lock()
	defer p.connsMu.Unlock()
	return p.conns
}
