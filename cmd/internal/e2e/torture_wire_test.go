package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"countersign/channel"
)

// A wire stands between the service and every server. It knows which requests are open,
// and keeps their answers from a process that is being killed. So a kill that is counted
// in a window has really fallen into it.
type wire struct {
	t         *testing.T
	transport *http.Transport
	fronts    []*front
	// clock orders presses and calls.
	clock atomic.Int64
	// news has a value when a post has been added.
	news chan struct{}

	mu    sync.Mutex
	life  *life
	posts []sentPost
	// statuses are kept apart from the posts, as they are deleted.
	statuses []sentPost
	calls    []targetCall
	kills    int
}

// A front is the address at which the service reaches one server.
type front struct {
	*httptest.Server
	name        string
	connections atomic.Int64
}

func newWire(t *testing.T) *wire {
	w := &wire{t: t, transport: &http.Transport{MaxIdleConnsPerHost: 64}, news: make(chan struct{}, 1), life: newLife(aim{})}
	t.Cleanup(w.transport.CloseIdleConnections)
	return w
}

// before puts a front before the server at address, and returns the address to use instead.
func (w *wire) before(name, address string) string {
	behind, err := url.Parse(address)
	require.NoError(w.t, err)
	sockets := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: behind.Scheme, Host: behind.Host})
	sockets.Transport, sockets.ErrorLog = w.transport, log.New(io.Discard, "", 0)
	f := &front{name: name}
	f.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == fencePath:
		case r.Header.Get("Upgrade") != "":
			sockets.ServeHTTP(out, r)
		default:
			w.relay(name, behind.Host, out, r)
		}
	}))
	f.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		f.connections.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1, http.StateHijacked: -1}[state])
	}
	f.Start()
	w.t.Cleanup(f.Close)
	w.fronts = append(w.fronts, f)
	return f.URL + behind.Path
}

// windowOf returns the window that is open while the request is, or "".
func windowOf(server string, r *http.Request, body []byte) window {
	switch path := r.URL.Path; {
	case server == "target" && r.Method == http.MethodPost:
		return midAction
	case server == "target":
		return midAutomatic
	case strings.HasSuffix(path, "/chat/completions"):
		return midModel
	case isSend(r) && bytes.Contains(body, []byte(statusMark)), strings.HasSuffix(path, "/deleteMessage"), strings.HasSuffix(path, "/chat.delete"):
		return midStatus
	case strings.HasSuffix(path, "/chat.sendMessage"):
		return midRocketchatSend
	case strings.HasSuffix(path, "/sendMessage"):
		return midTelegramSend
	case strings.Contains(path, "/editMessage"), strings.HasSuffix(path, "/updateMessage"), strings.HasSuffix(path, "/chat.update"):
		return midEdit
	}
	return ""
}

func isSend(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "sendMessage") }

func (w *wire) relay(server, host string, out http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	l, in, arrived := w.current(), windowOf(server, r, body), w.clock.Add(1)
	isPoll := strings.HasSuffix(r.URL.Path, "/getUpdates")
	ctx := context.WithoutCancel(r.Context()) // what is on its way arrives, whatever becomes of its sender
	if isPoll {
		ctx = r.Context()
		l.polled()
	}
	if in == midStatus && server == "telegram" {
		w.outliveStatuses()
	}
	if !l.enter(in) {
		panic(http.ErrAbortHandler)
	}
	onward := r.Clone(ctx)
	onward.RequestURI, onward.URL.Scheme, onward.URL.Host, onward.Body = "", "http", host, io.NopCloser(bytes.NewReader(body))
	onward.Header.Del("Accept-Encoding")
	response, err := w.transport.RoundTrip(onward)
	if err != nil {
		l.leave(in)
		panic(http.ErrAbortHandler)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body) // an answer that is cut short is passed on so
	if response.StatusCode == http.StatusOK && isSend(r) {
		w.notePost(server, answer)
	}
	maps.Copy(out.Header(), response.Header)
	out.WriteHeader(response.StatusCode)
	if in == midModel { // so that a kill falls inside the stream
		_, _ = out.Write(answer[:len(answer)/3])
		_ = http.NewResponseController(out).Flush()
		answer = answer[len(answer)/3:]
	}
	heard := l.leave(in)
	if server == "target" {
		w.noteCall(targetCall{call: call{r.Method, r.URL.Path, string(body)}, at: arrived, cut: !heard})
	}
	if !heard {
		panic(http.ErrAbortHandler)
	}
	handsOver := isPoll && bytes.Contains(answer, []byte(`"update_id"`))
	if handsOver {
		l.handingOver()
	}
	_, _ = out.Write(answer)
	_ = http.NewResponseController(out).Flush()
	if strings.HasSuffix(r.URL.Path, "/chat.syncMessages") {
		l.caughtUp()
	}
	l.answered(handsOver)
}

func (w *wire) notePost(messenger string, answer []byte) {
	var posted struct {
		Result struct {
			ID   json.Number `json:"message_id"`
			Chat struct{ ID json.Number }
			Text string
		}
		Message struct {
			ID       string `json:"_id"`
			Rid, Msg string
		}
	}
	if err := json.Unmarshal(answer, &posted); err != nil {
		w.t.Errorf("%s answered %q: %v", messenger, answer, err)
	}
	p := sentPost{messenger: messenger, ref: channel.Ref{Chat: posted.Message.Rid, ID: posted.Message.ID}, text: posted.Message.Msg}
	if messenger == "telegram" {
		p.ref, p.text = channel.Ref{Chat: posted.Result.Chat.ID.String(), ID: posted.Result.ID.String()}, posted.Result.Text
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if p.kills = w.kills; isStatus(strings.ReplaceAll(p.text, "*", "")) {
		w.statuses = append(w.statuses, p)
		return
	}
	w.posts = append(w.posts, p)
	select {
	case w.news <- struct{}{}:
	default:
	}
}

// outliveStatuses notes that this life has gone on to another request about a status on Telegram. It makes those one
// at a time, so it has recorded the ids of its earlier ones.
func (w *wire) outliveStatuses() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, p := range w.statuses {
		w.statuses[i].outlived = p.outlived || p.kills == w.kills
	}
}

// hasStatus reports whether the life is the present one, and has posted a status message.
func (w *wire) hasStatus(l *life) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return l == w.life && len(w.statuses) > 0 && w.statuses[len(w.statuses)-1].kills == w.kills
}

func (w *wire) statusPosts() []sentPost {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.statuses)
}

func (w *wire) noteCall(c targetCall) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls = append(w.calls, c)
}

// postsFrom returns the posts that the messengers have accepted, but for the first n.
func (w *wire) postsFrom(n int) []sentPost {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.posts[n:])
}

func (w *wire) targetCalls() []targetCall {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.calls)
}

func (w *wire) current() *life {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.life
}

const fencePath = "/fence"

// drain waits until all that the dead process sent has been dealt with.
func (w *wire) drain() {
	for _, f := range w.fronts {
		// Connections are accepted in order, so once this is answered none waits unseen.
		fence, err := http.NewRequestWithContext(w.t.Context(), http.MethodGet, f.URL+fencePath, nil)
		require.NoError(w.t, err)
		fence.Close = true
		response, err := w.transport.RoundTrip(fence)
		require.NoError(w.t, err)
		require.NoError(w.t, response.Body.Close())
	}
	for _, f := range w.fronts {
		for began := time.Now(); f.connections.Load() > 0; time.Sleep(time.Millisecond) {
			require.Less(w.t, time.Since(began), patience, "the dead process's connections to %s", f.name)
		}
	}
}

// begin drains the wire, and then counts requests towards the next life.
func (w *wire) begin(next *life, kills int) {
	w.drain()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.life, w.kills = next, kills
}

// closeIdle empties the service's pools of connections, whose size depends on the last
// burst. The target's stay, as a leak would show there.
func (w *wire) closeIdle() {
	for _, f := range w.fronts {
		if f.name != "target" {
			f.Config.SetKeepAlivesEnabled(false)
			f.Config.SetKeepAlivesEnabled(true)
		}
	}
}
