package proxy

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	getSite = "GET http://site.test/ HTTP/1.1\r\n\r\n"
	okHead  = "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"
)

// pipes are a proxy's listener and dialer in memory, so that time can be faked.
type pipes struct {
	net.Listener
	proxy    *Proxy
	incoming chan net.Conn
	closed   chan struct{}
	once     sync.Once
	// servers are the far ends of the connections that the proxy has made.
	servers chan *end
}

// An end is the test's end of a pipe. It reads all that comes.
type end struct {
	net.Conn
	mu     sync.Mutex
	got    strings.Builder
	closed bool
}

func newEnd() (*end, net.Conn) {
	ours, theirs := net.Pipe()
	e := &end{Conn: ours}
	go func() {
		for buffer := make([]byte, 512); !e.closed; {
			n, err := ours.Read(buffer)
			e.mu.Lock()
			e.got.Write(buffer[:n])
			e.closed = err != nil
			e.mu.Unlock()
		}
	}()
	return e, theirs
}

func (e *end) say(text string) { _, _ = io.WriteString(e, text) }

// after lets time pass, and returns all that has come, and whether the connection is open.
func (e *end) after(d time.Duration) (got string, open bool) {
	time.Sleep(d)
	synctest.Wait()
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.got.String(), !e.closed
}

func (e *end) openAfter(d time.Duration) bool {
	_, open := e.after(d)
	return open
}

func (e *end) gotAfter(d time.Duration) string {
	got, _ := e.after(d)
	return got
}

func inPipes(t *testing.T, test func(*testing.T, *pipes)) {
	synctest.Test(t, func(t *testing.T) {
		p := &pipes{incoming: make(chan net.Conn), closed: make(chan struct{}), servers: make(chan *end, mostConnections+1)}
		p.proxy = New(Policy{Hosts: []string{"site.test"}, Dialer: p})
		serve(t, p.proxy, p)
		test(t, p)
	})
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.incoming:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (p *pipes) DialContext(context.Context, string, string) (net.Conn, error) {
	server, conn := newEnd()
	p.servers <- server
	return conn, nil
}

func (p *pipes) connect(request string) *end {
	client, conn := newEnd()
	p.incoming <- conn
	client.say(request)
	return client
}

func TestASlowHeadIsRefused(t *testing.T) {
	inPipes(t, func(t *testing.T, p *pipes) {
		client := p.connect("GET http://site.test/ HTTP/1.1\r\n")
		require.True(t, client.openAfter(headerTimeout-time.Second))
		client.say("A: b\r\n")
		assert.Contains(t, client.gotAfter(time.Second), "within 30s")
		assert.False(t, p.connect("CONNECT site.test:443 HTTP/1.1\r\n\r\n").openAfter(headerTimeout))
	})
}

func TestOnlyAnIdleConnectionIsClosed(t *testing.T) {
	inPipes(t, func(t *testing.T, p *pipes) {
		client := p.connect("PUT http://site.test/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")
		server := <-p.servers
		for range 3 {
			require.True(t, client.openAfter(idleTimeout-time.Second))
			client.say("1\r\nx\r\n")
		}
		server.say(okHead)
		for range 3 {
			require.True(t, client.openAfter(idleTimeout-time.Second))
			server.say("x")
		}
		assert.False(t, client.openAfter(idleTimeout))
		assert.False(t, server.openAfter(0))
	})
}

func TestAClientThatGivesUpLosesItsPlace(t *testing.T) {
	inPipes(t, func(t *testing.T, p *pipes) {
		p.connect(getSite).Close()
		assert.False(t, (<-p.servers).openAfter(lingerTimeout))
	})
}

func TestAServersHeadIsLimited(t *testing.T) {
	inPipes(t, func(t *testing.T, p *pipes) {
		client := p.connect(getSite)
		(<-p.servers).say("HTTP/1.1 200 OK\r\nA: " + strings.Repeat("x", maxHeaderBytes) + "\r\n\r\n")
		assert.Contains(t, client.gotAfter(0), "502 Bad Gateway")
	})
}

func TestAConnectionPastTheLimitIsRefusedAtOnce(t *testing.T) {
	inPipes(t, func(t *testing.T, p *pipes) {
		for range mostConnections {
			p.connect(getSite)
		}
		assert.Regexp(t, `(?s)^HTTP/1.1 503 .*256 connections are open`, p.connect(getSite).gotAfter(0))
		assert.Contains(t, p.proxy.Report().Notes()[0], "make fewer at once")
		first := <-p.servers
		first.say(okHead)
		first.Close()
		synctest.Wait()
		assert.Empty(t, p.connect(getSite).gotAfter(0))
		assert.Len(t, p.servers, mostConnections)
	})
}

func TestRequestsAreLimited(t *testing.T) {
	inPipes(t, func(t *testing.T, p *pipes) {
		p.proxy.requests = mostRequests - 1
		assert.Empty(t, p.connect(getSite).gotAfter(0))
		assert.Contains(t, p.connect(getSite).gotAfter(0), "10000 connections, which is the limit")
		assert.Len(t, p.servers, 1)
	})
}
