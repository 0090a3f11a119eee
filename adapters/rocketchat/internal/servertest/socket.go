package servertest

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/websocket"
)

const (
	// maxBacklog frames wait for a client that is not reading. Then it is cut off.
	maxBacklog = 1 << 14
	// idleLimit is how long a client may say nothing, in spite of a ping halfway.
	idleLimit = 30 * time.Second
)

type socket struct {
	conn                            *websocket.Conn
	out                             chan []byte
	connected, loggedIn, subscribed bool
}

type clientFrame struct {
	Msg, ID, Method, Name, Version string
	Params                         []json.RawMessage
}

func (f clientFrame) param(i int, into any) {
	if i < len(f.Params) {
		_ = json.Unmarshal(f.Params[i], into)
	}
}

func (s *Server) serveSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	conn.SetReadLimit(maxBody)
	sock := &socket{conn: conn, out: make(chan []byte, maxBacklog)}
	var down bool
	s.change(func() {
		down = s.http == nil
		s.sockets[sock] = true
		s.send(sock, object{"server_id": "0"})
	})
	defer s.change(func() {
		delete(s.sockets, sock)
		close(sock.out)
	})
	go func() {
		for data := range sock.out {
			_ = conn.WriteMessage(websocket.TextMessage, data)
		}
	}()
	idle := time.AfterFunc(idleLimit/2, func() { s.change(func() { s.send(sock, object{"msg": "ping"}) }) })
	defer idle.Stop()
	for !down {
		_ = conn.SetReadDeadline(time.Now().Add(idleLimit))
		_, data, err := conn.ReadMessage()
		if err != nil {
			return
		}
		idle.Reset(idleLimit / 2)
		s.change(func() { s.receive(sock, data) })
	}
}

func (s *Server) send(sock *socket, frame object) {
	data, _ := json.Marshal(frame)
	s.sendRaw(sock, data)
}

func (s *Server) sendRaw(sock *socket, data []byte) {
	if s.faults.silent || !s.sockets[sock] {
		return
	}
	select {
	case sock.out <- data:
	default:
		_ = sock.conn.Close()
	}
}

// Inject sends raw text as a frame on every socket.
func (s *Server) Inject(frame string) {
	s.change(func() {
		for sock := range s.sockets {
			s.sendRaw(sock, []byte(frame))
		}
	})
}

// Listening reports whether a client is logged in and subscribed to messages.
func (s *Server) Listening() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for sock := range s.sockets {
		if sock.loggedIn && sock.subscribed {
			return true
		}
	}
	return false
}

func (s *Server) dropSockets() {
	for sock := range s.sockets {
		_ = sock.conn.Close()
		delete(s.sockets, sock)
	}
}

func (s *Server) receive(sock *socket, data []byte) {
	s.frames = append(s.frames, string(data))
	var f clientFrame
	err := json.Unmarshal(data, &f)
	switch {
	case !sock.connected && (f.Msg != "connect" || f.Version != "1"):
		_ = sock.conn.Close()
	case err != nil || ((f.Msg == "method" || f.Msg == "sub") && f.ID == ""):
		s.send(sock, object{"msg": "error", "reason": "Bad request"})
	case f.Msg == "connect":
		sock.connected = true
		s.send(sock, object{"msg": "ping", "id": "early"}) // as the microservice variant may
		s.send(sock, object{"msg": "connected", "session": newID()})
	case f.Msg == "ping":
		pong := object{"msg": "pong"}
		if f.ID != "" {
			pong["id"] = f.ID
		}
		s.send(sock, pong)
	case f.Msg == "sub":
		var event string
		f.param(0, &event)
		if f.Name != "stream-room-messages" || event != "__my_messages__" {
			s.send(sock, object{"msg": "nosub", "id": f.ID, "error": object{"error": "not-allowed"}})
			return
		}
		sock.subscribed = true // which needs no login
		s.send(sock, object{"msg": "ready", "subs": []string{f.ID}})
	case f.Msg == "method":
		s.send(sock, s.socketMethod(sock, f))
		s.send(sock, object{"msg": "updated", "methods": []string{f.ID}})
	}
}

func (s *Server) socketMethod(sock *socket, f clientFrame) object {
	result := object{"msg": "result", "id": f.ID}
	if f.Method == "login" {
		var login struct{ Resume string }
		f.param(0, &login)
		sock.loggedIn = login.Resume == s.Token && !s.faults.revoked
	}
	switch {
	case !sock.loggedIn:
		result["error"] = object{"error": 403, "reason": "You've been logged out by the server. Please log in again."}
	case f.Method == "login":
		result["result"] = object{"id": s.UserID, "token": s.Token, "tokenExpires": object{"$date": nil}}
		s.send(sock, object{"msg": "added", "collection": "users", "id": s.UserID, "fields": object{"username": BotName}})
	case f.Method == "stream-notify-room":
		var (
			event, name string
			activities  []string
			where       struct{ Tmid string }
		)
		for i, into := range []any{&event, &name, &activities, &where} {
			f.param(i, into)
		}
		if rid, isActivity := strings.CutSuffix(event, "/user-activity"); isActivity && name == BotName {
			s.typing[[2]string{rid, where.Tmid}] = len(activities) == 1 && activities[0] == "user-typing"
		}
	default:
		return s.runMethod(f)
	}
	return result
}
