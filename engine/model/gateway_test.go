package model

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"countersign/store"

	"github.com/stretchr/testify/require"
)

const (
	testKey = "sk-or-v1-0a1b2c3d4e5f60718293"
	secret  = "the payroll password is hunter2-4471"
	usage   = `"usage":{"prompt_tokens":100,"completion_tokens":20,"cost":0.001}`
	hello   = `{"choices":[{"message":{"content":"hello"},"finish_reason":"stop"}],` + usage + `}`
)

var (
	question   = Request{Messages: []Message{{Role: RoleUser, Content: secret}}}
	helloUsage = Usage{Prompt: 100, Completion: 20, CostNano: 1_000_000, CostKnown: true}
)

// A gateway is a real HTTP server on pipes, so that a synctest clock can run.
type gateway struct {
	*Client
	conns chan net.Conn

	mu       sync.Mutex
	dials    int
	requests []seenRequest
}

type seenRequest struct {
	*http.Request
	body string
	at   time.Time
}

// withGateway serves the handlers in turn, and then repeats the last.
func withGateway(t *testing.T, c Config, handlers []http.HandlerFunc, test func(*testing.T, *gateway)) {
	synctest.Test(t, func(t *testing.T) {
		c.BaseURL, c.APIKey = "http://gateway.test/v1/", testKey+"\n"
		if c.Name == "" {
			c.Name = "vendor/model"
		}
		require.NoError(t, c.Check())
		g := &gateway{Client: New(c), conns: make(chan net.Conn)}
		g.transport.Proxy, g.transport.DialContext = nil, g.dial
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			g.mu.Lock()
			g.requests = append(g.requests, seenRequest{r, string(body), time.Now()})
			handler := handlers[min(len(g.requests), len(handlers))-1]
			g.mu.Unlock()
			handler(w, r)
		})}
		go func() { _ = server.Serve(g) }()
		defer g.transport.CloseIdleConnections()
		defer server.Close()
		test(t, g)
	})
}

func (g *gateway) dial(context.Context, string, string) (net.Conn, error) {
	g.mu.Lock()
	g.dials++
	g.mu.Unlock()
	client, server := net.Pipe()
	g.conns <- server
	return client, nil
}

func (g *gateway) Accept() (net.Conn, error) {
	if conn, ok := <-g.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (g *gateway) Close() error   { close(g.conns); return nil }
func (g *gateway) Addr() net.Addr { return &net.UnixAddr{} }

func (g *gateway) seen() []seenRequest {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.requests
}

type outcome struct {
	Reply
	err      error
	requests []seenRequest
	took     time.Duration
}

func complete(t *testing.T, c Config, r Request, handlers ...http.HandlerFunc) (o outcome) {
	withGateway(t, c, handlers, func(t *testing.T, g *gateway) {
		start := time.Now()
		o.Reply, o.err = g.Complete(t.Context(), r)
		o.took, o.requests = time.Since(start), g.seen()
	})
	return o
}

func (o outcome) failure(t *testing.T) *Error {
	t.Helper()
	var e *Error
	require.ErrorAs(t, o.err, &e)
	require.Zero(t, o.Message)
	return e
}

func ok(body string) http.HandlerFunc { return status(http.StatusOK, body) }

func status(code int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if len(header) == 2 {
			w.Header().Set(header[0], header[1])
		}
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

// cut breaks the connection after the body.
func cut(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, body)
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
}

// trickle follows the body with padding every three seconds, for ever.
func trickle(body, padding string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for text := body; ; text = padding {
			_, _ = io.WriteString(w, text)
			_ = http.NewResponseController(w).Flush()
			if !store.Sleep(r.Context(), 3*time.Second) {
				return
			}
		}
	}
}

func choice(message, finish string) string {
	return `{"choices":[{"message":` + message + `,"finish_reason":` + finish + `}],` + usage + `}`
}

func events(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }
