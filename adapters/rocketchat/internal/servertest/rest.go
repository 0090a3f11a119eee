package servertest

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/channel/channeltest"
)

const (
	maxBody        = 32 << 20
	callsPerMinute = 10
	defaultCount   = 50
)

// An answer is a response. The zero status cuts the connection instead.
type answer struct {
	status int
	body   any // []byte as it is, anything else as JSON
	header map[string]string
}

func ok(body object) answer {
	body["success"] = true
	return answer{status: http.StatusOK, body: body}
}

func plainError(text string) answer {
	return answer{status: http.StatusBadRequest, body: object{"success": false, "error": text}}
}

func codedError(code, reason string) answer {
	return answer{status: http.StatusBadRequest, body: object{"success": false, "error": reason + " [" + code + "]", "errorType": code}}
}

func page(status int) answer {
	return answer{status: status, body: []byte("<html>" + http.StatusText(status) + "</html>")}
}

func tooManyRequests(reset time.Time) answer {
	return answer{
		status: http.StatusTooManyRequests,
		body:   object{"success": false, "error": "Error, too many requests. Please slow down. [error-too-many-requests]"},
		header: map[string]string{
			"X-RateLimit-Limit": strconv.Itoa(callsPerMinute), "X-RateLimit-Remaining": "0",
			"X-RateLimit-Reset": strconv.FormatInt(reset.UnixMilli(), 10),
		},
	}
}

// A call is a request to one endpoint.
type call struct {
	Request
	args  []string // the path after the endpoint's name
	query url.Values
}

type route struct {
	method string
	params []string // the query parameters that its schema allows
	posts  bool     // subject to the faults of a send
	handle func(*Server, call) answer
}

var routes = map[string]route{
	"me":                     {method: http.MethodGet, handle: (*Server).me},
	"users.info":             {method: http.MethodGet, params: []string{"userId", "username"}, handle: (*Server).userInfo},
	"subscriptions.get":      {method: http.MethodGet, handle: (*Server).listSubscriptions},
	"rooms.get":              {method: http.MethodGet, handle: (*Server).listRooms},
	"rooms.info":             {method: http.MethodGet, params: []string{"roomId", "roomName"}, handle: (*Server).roomInfo},
	"chat.getMessage":        {method: http.MethodGet, params: []string{"msgId"}, handle: (*Server).getMessage},
	"chat.syncMessages":      {method: http.MethodGet, params: []string{"roomId", "lastUpdate", "count"}, handle: (*Server).syncMessages},
	"dm.create":              {method: http.MethodPost, handle: (*Server).createDirect},
	"im.create":              {method: http.MethodPost, handle: (*Server).createDirect},
	"chat.sendMessage":       {method: http.MethodPost, posts: true, handle: (*Server).sendMessage},
	"chat.update":            {method: http.MethodPost, handle: (*Server).chatUpdate},
	"chat.delete":            {method: http.MethodPost, handle: (*Server).chatDelete},
	"chat.react":             {method: http.MethodPost, handle: (*Server).chatReact},
	"chat.getThreadMessages": {method: http.MethodGet, params: []string{"tmid", "count", "offset", "sort"}, handle: (*Server).threadMessages},
	"method.call":            {method: http.MethodPost, handle: (*Server).methodCall},
	"rooms.media":            {method: http.MethodPost, handle: (*Server).media},
	"rooms.mediaConfirm":     {method: http.MethodPost, posts: true, handle: (*Server).mediaConfirm},
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		w.WriteHeader(http.StatusRequestEntityTooLarge) // or the client is gone
		return
	}
	s.mu.Lock()
	path, inside := strings.CutPrefix(r.URL.Path, s.config.subPath)
	req := Request{Method: r.Method, Path: path, Query: r.URL.RawQuery, Header: r.Header.Clone(), Body: string(body)}
	s.requests = append(s.requests, req)
	if inside && path == "/websocket" {
		s.mu.Unlock()
		s.serveSocket(w, r)
		return
	}
	a := page(http.StatusNotFound)
	if inside {
		a = s.dispatch(call{Request: req, query: r.URL.Query()})
	}
	data, raw := a.body.([]byte)
	if !raw {
		data, _ = json.Marshal(a.body)
		w.Header().Set("Content-Type", "application/json")
	}
	w.Header().Set("Date", s.now().UTC().Format(http.TimeFormat))
	s.mu.Unlock()

	if a.status == 0 {
		panic(http.ErrAbortHandler)
	}
	for key, value := range a.header {
		w.Header().Set(key, value)
	}
	w.WriteHeader(a.status)
	_, _ = w.Write(data)
}

func (s *Server) dispatch(c call) answer {
	authorized := !s.faults.revoked && c.Header.Get("X-User-Id") == s.UserID && c.Header.Get("X-Auth-Token") == s.Token
	if rest, isFile := strings.CutPrefix(c.Path, "/file-upload/"); isFile {
		return s.download(rest, authorized)
	}
	rest, isAPI := strings.CutPrefix(c.Path, "/api/v1/")
	parts := strings.Split(rest, "/")
	name := parts[0]
	c.args = parts[1:]
	route, known := routes[name]
	switch {
	case !isAPI || !known || route.method != c.Method || slices.Contains(s.config.missing, name):
		return page(http.StatusNotFound)
	case !authorized:
		return answer{status: http.StatusUnauthorized, body: object{"success": false, "status": "error", "message": "You must be logged in to do this."}}
	}
	if reset, over := s.overLimit(name, callsPerMinute, time.Minute); over && s.config.noBotRole {
		return tooManyRequests(reset)
	}
	for key := range c.query {
		if !slices.Contains(route.params, key) {
			return codedError("invalid-params", "must NOT have additional properties")
		}
	}
	if !route.posts {
		return route.handle(s, c)
	}
	switch s.nextFault() {
	case channeltest.RateLimit:
		return tooManyRequests(s.now().Add(time.Second))
	case channeltest.Unavailable:
		return page(http.StatusServiceUnavailable)
	case channeltest.CutBeforePost:
		return answer{}
	case channeltest.CutAfterPost:
		route.handle(s, c)
		return answer{}
	case HookFails:
		route.handle(s, c)
		return plainError("A hook failed after saving")
	case Veto:
		return plainError(missingResult)
	}
	return route.handle(s, c)
}

type window struct {
	reset time.Time
	calls int
}

func (s *Server) overLimit(key string, limit int, per time.Duration) (reset time.Time, over bool) {
	w := s.windows[key]
	if w == nil || !s.now().Before(w.reset) {
		w = &window{reset: s.now().Add(per)}
		s.windows[key] = w
	}
	w.calls++
	return w.reset, w.calls > limit
}

// decode reads a JSON body as the server's schemas do, refusing unknown keys.
func (c call) decode(into any) (refusal answer, bad bool) {
	decoder := json.NewDecoder(strings.NewReader(c.Body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if !strings.HasPrefix(c.Header.Get("Content-Type"), "application/json") {
		err = errors.New("the body is not declared as JSON")
	}
	if err != nil {
		return codedError("invalid-params", err.Error()), true
	}
	return answer{}, false
}

func (s *Server) me(call) answer {
	me := s.users[s.UserID].json()
	me["roles"] = []string{"user", "bot"}
	if s.config.noBotRole {
		me["roles"] = []string{"user"}
	}
	return ok(me)
}

func (s *Server) userInfo(c call) answer {
	u := s.users[c.query.Get("userId")]
	if u == nil {
		u = s.userByName(c.query.Get("username"))
	}
	if u == nil {
		return plainError("User not found.")
	}
	return ok(object{"user": u.json()})
}

func (s *Server) listJoined(format func(*room) object) answer {
	list := []any{}
	for _, r := range s.rooms {
		if r.has(s.UserID) {
			list = append(list, format(r))
		}
	}
	return ok(object{"update": list, "remove": []any{}})
}

func (s *Server) listSubscriptions(call) answer { return s.listJoined(s.subscriptionJSON) }
func (s *Server) listRooms(call) answer         { return s.listJoined(s.roomJSON) }

func (s *Server) roomInfo(c call) answer {
	r := s.roomByID(c.query.Get("roomId"))
	if r == nil {
		r = s.roomByName(c.query.Get("roomName"))
	}
	switch {
	case r == nil:
		return codedError("error-room-not-found", "The required parameter does not match any room")
	case !r.admits(s.UserID):
		return plainError("not-allowed")
	}
	return ok(object{"room": s.roomJSON(r)})
}

func (s *Server) createDirect(c call) answer {
	var body struct{ Username string }
	if refusal, bad := c.decode(&body); bad {
		return refusal
	}
	u := s.userByName(body.Username)
	if u == nil {
		return codedError("error-invalid-user", "Invalid user")
	}
	r := s.openDirect(u.id)
	return ok(object{"room": object{"t": "d", "rid": r.id, "usernames": s.names(r, "")}})
}

func (s *Server) getMessage(c call) answer {
	m := s.byID[c.query.Get("msgId")]
	switch {
	case m == nil:
		return answer{status: http.StatusBadRequest, body: object{"success": false}}
	case !m.room.admits(s.UserID):
		return codedError("error-not-allowed", "Not allowed")
	}
	return ok(object{"message": s.messageJSON(m, restDate)})
}

func (s *Server) threadMessages(c call) answer {
	root := s.byID[c.query.Get("tmid")]
	order := struct{ TS int }{1}
	switch sort := c.query.Get("sort"); {
	case sort != "" && (json.Unmarshal([]byte(sort), &order) != nil || order.TS*order.TS != 1):
		return codedError("error-invalid-sort", "Invalid sort parameter provided")
	case s.config.noThreads:
		return codedError("error-not-allowed", "Threads Disabled")
	case root == nil:
		return codedError("error-invalid-message", "Invalid Message")
	case !root.room.admits(s.UserID):
		return codedError("error-not-allowed", "Not Allowed")
	}
	replies := slices.DeleteFunc(slices.Clone(s.messages), func(m *message) bool { return m.thread != root.id })
	slices.SortStableFunc(replies, func(a, b *message) int { return order.TS * a.sent.Compare(b.sent) })
	offset, _ := strconv.Atoi(c.query.Get("offset"))
	count, _ := strconv.Atoi(c.query.Get("count"))
	page := []any{}
	for i, m := range replies {
		if i >= offset && len(page) < min(cmp.Or(count, defaultCount), s.config.maxCount) {
			page = append(page, s.messageJSON(m, restDate))
		}
	}
	return ok(object{"messages": page, "count": len(page), "offset": offset, "total": len(replies)})
}

func (s *Server) syncMessages(c call) answer {
	r := s.roomByID(c.query.Get("roomId"))
	since, err := time.Parse(time.RFC3339, c.query.Get("lastUpdate"))
	switch {
	case err != nil:
		return codedError("error-lastUpdate-param-invalid", "The lastUpdate parameter must be a valid date")
	case r == nil || !r.admits(s.UserID):
		return codedError("error-not-allowed", "Not allowed")
	case r.SyncFails:
		return page(http.StatusInternalServerError)
	}
	var changed []*message
	for _, m := range s.messages {
		if m.room == r && m.updated.After(since) {
			changed = append(changed, m)
		}
	}
	slices.SortFunc(changed, func(a, b *message) int { return b.sent.Compare(a.sent) })
	updated := []any{}
	for _, m := range changed {
		updated = append(updated, s.messageJSON(m, restDate))
	}
	return ok(object{"result": object{"updated": updated, "deleted": []any{}}})
}
