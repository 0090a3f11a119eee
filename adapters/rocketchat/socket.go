package rocketchat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
)

const (
	maxFrame     = 16 << 20 // the largest document that the server can store
	writeTimeout = 10 * time.Second
)

// A socket is one DDP connection. One goroutine reads it, and any may write.
type socket struct {
	api     *client
	conn    *websocket.Conn
	silent  time.Duration
	unwatch func() bool
	writing sync.Mutex
	lastID  atomic.Int64
}

// dial returns a socket that is logged in as the bot, and closes when ctx ends.
func dial(ctx context.Context, api *client, silent time.Duration) (*socket, error) {
	dialer := websocket.Dialer{Proxy: http.ProxyFromEnvironment, HandshakeTimeout: dialTimeout}
	// The library watches ctx only until the TCP connection stands.
	unwatch := func() bool { return false }
	dialer.NetDialContext = func(dialCtx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(dialCtx, network, addr)
		if err == nil {
			unwatch = context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}
	_, rest, _ := strings.Cut(api.base, "://")
	scheme := "ws://"
	if strings.HasPrefix(strings.ToLower(api.base), "https:") {
		scheme = "wss://"
	}
	conn, resp, err := dialer.DialContext(ctx, scheme+rest+"/websocket", nil)
	if resp != nil {
		defer resp.Body.Close()
	}
	if err != nil {
		unwatch()
		switch {
		case resp == nil:
			return nil, api.fail(unreachable, err.Error())
		case resp.StatusCode >= 500 || resp.StatusCode/100 == 3 || resp.StatusCode == http.StatusTooManyRequests:
			return nil, api.refusal(resp)
		}
		return nil, api.fail(socketRefused, fmt.Sprintf("HTTP %d", resp.StatusCode))
	}
	conn.SetReadLimit(maxFrame)
	s := &socket{api: api, conn: conn, silent: silent, unwatch: unwatch}
	if err := s.login(); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *socket) close() {
	s.unwatch()
	_ = s.conn.Close()
}

func (s *socket) nextID() string { return strconv.FormatInt(s.lastID.Add(1), 10) }

func (s *socket) login() error {
	f, err := s.ask(map[string]any{"msg": "connect", "version": "1", "support": []string{"1"}},
		func(f frame) bool { return f.kind == "connected" || f.kind == "failed" })
	if err != nil {
		return err
	}
	if f.kind == "failed" {
		return s.api.fail(socketRefused, "the server speaks another version of DDP")
	}
	id := s.nextID()
	f, err = s.ask(methodCall(id, "login", map[string]string{"resume": s.api.token}),
		func(f frame) bool { return f.kind == "result" && f.id == id })
	switch {
	case err != nil:
		return err
	case f.err != nil && kindByCode[f.err.Code.value] == rateLimited:
		return s.api.methodFault(f.err)
	case f.err != nil && f.err.status >= 500:
		return s.api.fail(serverError, f.err.Reason.value)
	case f.err != nil:
		return s.api.fail(tokenRefused, "")
	case f.userID != "" && f.userID != s.api.userID:
		s.api.tokenOwner.Store(&f.userID)
		return s.api.loginRefused()
	}
	return nil
}

func (s *socket) subscribe() error {
	id := s.nextID()
	f, err := s.ask(map[string]any{"msg": "sub", "id": id, "name": messageStream, "params": []any{myMessages, false}},
		func(f frame) bool { return slices.Contains(f.ready, id) || (f.kind == "nosub" && f.id == id) })
	if err == nil && f.kind == "nosub" {
		return s.api.fail(socketRefused, "the server denies the subscription to messages")
	}
	return err
}

// ask writes a frame and waits for its answer. Messages that come meanwhile are
// dropped, since the catch-up that follows fetches them.
func (s *socket) ask(question any, answers func(frame) bool) (frame, error) {
	if err := s.write(question); err != nil {
		return frame{}, err
	}
	deadline := time.Now().Add(s.silent)
	for {
		f, err := s.read(deadline)
		if err != nil || answers(f) {
			return f, err
		}
	}
}

// read returns the next frame, having answered it if it is a ping.
func (s *socket) read(deadline time.Time) (frame, error) {
	_ = s.conn.SetReadDeadline(deadline)
	for {
		_, data, err := s.conn.ReadMessage()
		var timeout net.Error
		if errors.As(err, &timeout) && timeout.Timeout() {
			return frame{}, s.api.fail(socketSilent, "")
		}
		if err != nil {
			return frame{}, s.api.fail(socketClosed, err.Error())
		}
		f, err := parseFrame(data)
		if err != nil {
			continue
		}
		if f.kind != "ping" {
			return f, nil
		}
		pong := map[string]string{"msg": "pong"}
		if f.id != "" {
			pong["id"] = f.id
		}
		return f, s.write(pong)
	}
}

func (s *socket) write(v any) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = s.conn.SetWriteDeadline(time.Now().Add(writeTimeout))
	if err := s.conn.WriteJSON(v); err != nil {
		return s.api.fail(socketClosed, err.Error())
	}
	return nil
}

const (
	messageStream = "stream-room-messages"
	myMessages    = "__my_messages__"
)

// A frame is what we need of one DDP message from the server.
type frame struct {
	kind   string
	id     string
	err    *methodError
	userID string   // from a login's result, whose token is never read
	ready  []string // subscriptions
	live   *liveMessage
}

// A liveMessage is a message from the stream, new or changed.
type liveMessage struct {
	message
	member *bool // whether the bot has joined the room, if the server says
}

type methodError struct {
	Code    loose[string] `json:"error"` // empty where the server gives a number
	Reason  loose[string] `json:"reason"`
	Details loose[struct {
		TimeToReset float64 `json:"timeToReset"`
	}] `json:"details"`
	status int // the code, where it is a number
}

var errBadFrame = errors.New("not a DDP frame")

// parseFrame reads any JSON object. Parts of an unexpected shape are left empty.
func parseFrame(data []byte) (frame, error) {
	var raw struct {
		Msg, ID, Collection loose[string]
		Error               json.RawMessage
		Subs                loose[[]string]
		Result              loose[struct{ ID string }]
		Fields              loose[struct{ Args []json.RawMessage }]
	}
	if json.Unmarshal(data, &raw) != nil {
		return frame{}, errBadFrame
	}
	f := frame{kind: raw.Msg.value, id: raw.ID.value, userID: raw.Result.value.ID, ready: raw.Subs.value}
	if len(raw.Error) > 0 && string(raw.Error) != "null" {
		var numbered struct{ Error int }
		f.err = &methodError{}
		_ = json.Unmarshal(raw.Error, f.err)
		_ = json.Unmarshal(raw.Error, &numbered)
		f.err.status = numbered.Error
	}
	if f.kind == "changed" && raw.Collection.value == messageStream {
		f.live = parseLive(raw.Fields.value.Args)
	}
	return f, nil
}

func parseLive(args []json.RawMessage) *liveMessage {
	var live liveMessage
	if len(args) > 0 {
		_ = json.Unmarshal(args[0], &live.message)
	}
	if live.ID == "" || live.Room == "" {
		return nil
	}
	var about struct{ RoomParticipant *bool }
	if len(args) > 1 && json.Unmarshal(args[1], &about) == nil {
		live.member = about.RoomParticipant
	}
	return &live
}

// methodErrorIn returns the error in the result frame that method.call wraps in a string.
func methodErrorIn(result string) *methodError {
	f, _ := parseFrame([]byte(result))
	return f.err
}

func methodCall(id, method string, params ...any) map[string]any {
	return map[string]any{"msg": "method", "id": id, "method": method, "params": params}
}
