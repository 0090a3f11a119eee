// Package zuliptest plays a Zulip server, with one bot and one person, on loopback.
package zuliptest

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"countersign/channel"
	"countersign/channel/channeltest"
)

// The bot's credentials.
const (
	Email = "countersign-bot@chat.example.com"
	Key   = "the-key-of-the-test-bot"
)

const (
	botID, personID = 1, 8
	maxCharacters   = 10_000
)

// A Server is a [channeltest.Remote] with [channeltest.Faults].
type Server struct {
	*httptest.Server
	t             *testing.T
	down, revoked atomic.Bool

	mu       sync.Mutex
	messages []message // the id is the index plus one
	fault    channeltest.Fault
	polled   bool
}

// A signature that drifts would only make the suite skip its cases.
var _ channeltest.Faults = (*Server)(nil)

type message struct {
	ID         int              `json:"id"`
	Sender     int              `json:"sender_id"`
	Recipients []map[string]int `json:"display_recipient"`
	Content    string           `json:"content"`
	SentAt     int64            `json:"timestamp"`
}

// NewServer starts a server, and stops it with the test.
func NewServer(t *testing.T) *Server {
	s, routes := &Server{t: t}, http.NewServeMux()
	routes.Handle("GET /api/v1/users/me", s.api(func(http.Header, *http.Request) (int, any) { return http.StatusOK, map[string]int{"user_id": botID} }))
	routes.Handle("GET /api/v1/messages", s.api(s.list))
	routes.Handle("POST /api/v1/messages", s.api(s.post))
	routes.Handle("PATCH /api/v1/messages/{id}", s.api(s.edit))
	s.Server = httptest.NewUnstartedServer(routes)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	// Failing the handshake refuses connections without giving up the port.
	s.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		if s.down.Load() {
			return nil, errors.New("down")
		}
		return nil, nil
	}}
	s.StartTLS()
	t.Cleanup(s.Close)
	return s
}

func (s *Server) api(handle func(http.Header, *http.Request) (status int, answer any)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if email, key, _ := r.BasicAuth(); email != Email || key != Key || s.revoked.Load() {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		status, answer := handle(w.Header(), r)
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(answer) // the client may have gone
	}
}

func (s *Server) list(_ http.Header, r *http.Request) (int, any) {
	number := func(name string) int {
		n, _ := strconv.Atoi(r.FormValue(name)) // a missing one is 0
		return n
	}
	anchor := min(number("anchor"), len(s.messages))
	if r.FormValue("anchor") == "newest" {
		anchor = len(s.messages)
	} else {
		s.polled = true
	}
	return http.StatusOK, map[string]any{"messages": s.messages[max(0, anchor-number("num_before")):min(len(s.messages), anchor+number("num_after"))]}
}

func (s *Server) post(header http.Header, r *http.Request) (int, any) {
	content, fault := r.FormValue("content"), s.fault
	s.fault = ""
	switch {
	case fault == channeltest.RateLimit:
		header.Set("Retry-After", "1")
		return http.StatusTooManyRequests, nil
	case fault == channeltest.Unavailable:
		return http.StatusServiceUnavailable, nil
	case fault == channeltest.CutBeforePost:
		panic(http.ErrAbortHandler)
	case r.FormValue("type") != "direct" || r.FormValue("to") != "["+s.Account()+"]" || utf8.RuneCountInString(content) > maxCharacters:
		return http.StatusBadRequest, nil
	}
	s.add(botID, content)
	if fault == channeltest.CutAfterPost {
		panic(http.ErrAbortHandler)
	}
	return http.StatusOK, map[string]int{"id": len(s.messages)}
}

func (s *Server) edit(_ http.Header, r *http.Request) (int, any) {
	id, _ := strconv.Atoi(r.PathValue("id")) // 0 is refused
	if id < 1 || id > len(s.messages) || s.messages[id-1].Sender != botID {
		return http.StatusBadRequest, nil
	}
	s.messages[id-1].Content = r.FormValue("content")
	return http.StatusOK, struct{}{}
}

func (s *Server) add(sender int, content string) {
	s.messages = append(s.messages, message{
		ID: len(s.messages) + 1, Sender: sender, Content: content, SentAt: time.Now().Unix(),
		Recipients: []map[string]int{{"id": botID}, {"id": personID}},
	})
}

// Polled reports whether the bot has begun to wait for new messages.
func (s *Server) Polled() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.polled
}

// Account is the person's user id.
func (*Server) Account() string { return strconv.Itoa(personID) }

// Say writes to the bot as the person.
func (s *Server) Say(_ channel.Place, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.add(personID, text)
}

// Press types the command that a post gives under that label.
func (s *Server) Press(on channeltest.Post, label string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.messages {
		if post, commands := read(m); post.Ref == on.Ref && commands[label] != "" {
			s.add(personID, commands[label])
			return
		}
	}
	s.t.Errorf("no action %q on the post %q", label, on.Text)
}

// Posts returns what the bot has written to the person.
func (s *Server) Posts(channel.Place) (posts []channeltest.Post) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.messages {
		if m.Sender == botID {
			post, _ := read(m)
			posts = append(posts, post)
		}
	}
	return posts
}

var (
	opening = regexp.MustCompile("^(```+)[a-z]*$")
	action  = regexp.MustCompile("^(.+): `(!.+)`$")
)

// read knows of Markdown only that a code block ends at a line equal to its fence, and
// that mentions and links have their effect outside one.
func read(m message) (post channeltest.Post, commands map[string]string) {
	post.Ref, commands = channel.Ref{Chat: strconv.Itoa(personID), ID: strconv.Itoa(m.ID)}, map[string]string{}
	var shown []string
	var fence string
	for line := range strings.SplitSeq(m.Content, "\n") {
		opens, acts := opening.FindStringSubmatch(line), action.FindStringSubmatch(line)
		switch {
		case fence != "" && strings.TrimRight(line, " \t") == fence:
			fence = ""
		case fence != "":
			shown = append(shown, line)
		case opens != nil:
			fence = opens[1]
		case acts != nil:
			post.Buttons, commands[acts[1]] = append(post.Buttons, acts[1]), acts[2]
		default:
			shown = append(shown, line)
			post.Pings = post.Pings || strings.Contains(line, "@")
			post.Previews = post.Previews || strings.Contains(line, "://")
		}
	}
	post.Text = strings.Join(shown, "\n")
	return post, commands
}

// Credential is the bot's key.
func (*Server) Credential() string { return Key }

// FailNextSend makes the bot's next post end in the fault.
func (s *Server) FailNextSend(f channeltest.Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = f
}

// SetDown cuts every connection and refuses new ones, or ends that.
func (s *Server) SetDown(down bool) {
	s.down.Store(down)
	if down {
		s.CloseClientConnections()
	}
}

// SetRevoked makes the server refuse the bot's key, or ends that.
func (s *Server) SetRevoked(revoked bool) { s.revoked.Store(revoked) }
