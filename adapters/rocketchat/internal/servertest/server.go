// Package servertest is the Rocket.Chat server behind package rocketchattest, which describes
// it. What only the adapter's own tests need is exported here alone, and so is free to change.
package servertest

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"
)

// BotName is the user name of the bot's account.
const BotName = "countersign"

// A Server is a workspace with a bot, a person named alice and a public room named ops.
type Server struct {
	// URL, UserID and Token are the bot's settings.
	URL, UserID, Token string

	t       testing.TB
	config  config
	address string

	mu       sync.Mutex
	http     *http.Server // nil while down
	listener net.Listener
	closed   bool
	sockets  map[*socket]bool
	users    map[string]*user
	rooms    []*room
	messages []*message
	byID     map[string]*message
	files    map[string]*file
	requests []Request
	frames   []string
	typing   map[[2]string]bool // by room and thread
	windows  map[string]*window
	faults   faults
	person   string
	ops      *room
	thread   string
}

type config struct {
	subPath, storage                                            string
	maxSize, maxCount                                           int
	clockOffset                                                 time.Duration
	noBotRole, noUpdateMessage, noThreads, noEdits, bare        bool
	allowUnencrypted, newMethodErrors, noDeletes, noMethodLimit bool
	missing                                                     []string
}

// An Option changes how a [Server] is set up.
type Option func(*config)

// WithSubPath serves under a path such as "/chat".
func WithSubPath(path string) Option { return func(c *config) { c.subPath = path } }

// WithMaxMessageSize sets Message_MaxAllowedSize, which is 5000 otherwise.
func WithMaxMessageSize(units int) Option { return func(c *config) { c.maxSize = units } }

// WithClockOffset makes the server's clock run ahead of the machine's by d.
func WithClockOffset(d time.Duration) Option { return func(c *config) { c.clockOffset = d } }

// WithObjectStorage redirects downloads to base + "/" + the file's id.
func WithObjectStorage(base string) Option { return func(c *config) { c.storage = base } }

// WithoutBotRole holds the bot to 10 calls a minute per route.
func WithoutBotRole() Option { return func(c *config) { c.noBotRole = true } }

// WithoutUpdateMessage removes the only method that can clear buttons.
func WithoutUpdateMessage() Option { return func(c *config) { c.noUpdateMessage = true } }

// WithMethodErrorsAs400 answers a failed method.call with 400, as newer servers do.
func WithMethodErrorsAs400() Option { return func(c *config) { c.newMethodErrors = true } }

// WithoutThreads turns Threads_enabled off.
func WithoutThreads() Option { return func(c *config) { c.noThreads = true } }

// WithoutEditing turns Message_AllowEditing off.
func WithoutEditing() Option { return func(c *config) { c.noEdits = true } }

// WithoutDeleting turns Message_AllowDeleting off.
func WithoutDeleting() Option { return func(c *config) { c.noDeletes = true } }

// WithMethodLimit turns the DDP rate limiter on or off. It is on otherwise.
func WithMethodLimit(on bool) Option { return func(c *config) { c.noMethodLimit = !on } }

// WithMaxCount sets API_Upper_Count_Limit, which is 100 otherwise.
func WithMaxCount(n int) Option { return func(c *config) { c.maxCount = n } }

// WithUnencryptedMessages lets plain text into encrypted rooms.
func WithUnencryptedMessages() Option { return func(c *config) { c.allowUnencrypted = true } }

// WithoutOptionalFields leaves out join times, member lists, mentions and the stream's
// note on the room.
func WithoutOptionalFields() Option { return func(c *config) { c.bare = true } }

// WithoutEndpoints answers 404 for REST endpoints such as "rooms.get".
func WithoutEndpoints(names ...string) Option {
	return func(c *config) { c.missing = append(c.missing, names...) }
}

// NewServer starts a server that stops when the test ends.
func NewServer(t testing.TB, options ...Option) *Server {
	t.Helper()
	s := &Server{
		Token: rand.Text() + newID(), t: t, config: config{maxSize: 5000, maxCount: 100},
		sockets: map[*socket]bool{}, users: map[string]*user{}, byID: map[string]*message{},
		files: map[string]*file{}, typing: map[[2]string]bool{}, windows: map[string]*window{},
	}
	for _, option := range options {
		option(&s.config)
	}
	s.UserID = s.AddUser(BotName)
	s.person = s.AddUser("alice")
	s.AddRoom("ops", s.UserID, s.person)
	s.ops = s.rooms[0]

	s.address = reservePort(t)
	s.URL = "http://" + s.address + s.config.subPath
	s.SetDown(false)
	t.Cleanup(func() {
		s.mu.Lock()
		s.closed = true
		s.mu.Unlock()
		s.SetDown(true)
	})
	return s
}

// reservePort binds a port without listening on it. While the server is down,
// connections are then refused, and nobody else is given the port.
func reservePort(t testing.TB) string {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatalf("rocketchattest: reserve a port: %v", err)
		}
	}
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	must(err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	must(syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	must(syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(fd)
	must(err)
	return fmt.Sprintf("127.0.0.1:%d", bound.(*syscall.SockaddrInet4).Port)
}

// SetDown cuts every connection and refuses new ones, or ends that.
func (s *Server) SetDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case down && s.http != nil:
		_ = s.listener.Close() // also if Serve has not begun yet
		_ = s.http.Close()
		s.http = nil
		s.dropSockets()
	case !down && s.http == nil && !s.closed:
		listener, err := listen(s.address)
		if err != nil {
			s.t.Errorf("rocketchattest: %v", err)
			return
		}
		server := &http.Server{Handler: http.HandlerFunc(s.serve), ReadHeaderTimeout: time.Minute}
		s.http, s.listener = server, listener
		go func() { _ = server.Serve(listener) }()
	}
}

// listen waits out a child process that, between fork and exec, holds the old listener.
func listen(address string) (net.Listener, error) {
	deadline := time.Now().Add(5 * time.Second)
	for {
		listener, err := net.Listen("tcp", address)
		if err == nil || time.Now().After(deadline) {
			return listener, err
		}
		time.Sleep(time.Millisecond)
	}
}

// A Request is an HTTP request that the server received.
type Request struct {
	Method string
	// Path is without the sub-path: "/api/v1/chat.sendMessage".
	Path, Query string
	Header      http.Header
	Body        string
}

// Requests returns every HTTP request so far, oldest first.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Frames returns every DDP frame received so far, oldest first.
func (s *Server) Frames() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.frames)
}

// Advance moves the server's clock forward.
func (s *Server) Advance(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.config.clockOffset += d
}

func (s *Server) now() time.Time { return time.Now().Add(s.config.clockOffset) }

// tick returns the time and lets that millisecond pass, so that whatever a test does
// next is later on the server's clock too.
func (s *Server) tick() time.Time {
	at := s.now().Truncate(time.Millisecond)
	time.Sleep(at.Add(time.Millisecond).Sub(s.now()))
	return at
}

func newID() string { return rand.Text()[:17] }
